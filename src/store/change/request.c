#include "store/change/request.h"

#include <stdlib.h>

void lgn_change_request_unplan(struct lgn_change_request *request)
{
    for (int i = 0; i < request->step_count; i++) {
        free(request->steps[i]);
        free(request->slots[i]);
        request->steps[i] = NULL;
        request->slots[i] = NULL;
    }
    request->step_count = 0;
}

void lgn_change_request_free(struct lgn_change_request *request)
{
    lgn_change_request_unplan(request);
    free(request->strings);
    free(request);
}
