#include "monitor/http/library.h"

#include <dlfcn.h>
#include <string.h>

#include "base/error.h"

#define LOAD(name) load(library, "MHD_" #name, &mhd->name)

static bool load(void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

int lgn_mhd_load(struct lgn_mhd *mhd)
{
    void *library = dlopen("libmicrohttpd.so.12", RTLD_NOW | RTLD_LOCAL);
    if (library && LOAD(start_daemon) && LOAD(stop_daemon) && LOAD(create_response_from_buffer) &&
        LOAD(add_response_header) && LOAD(queue_response) && LOAD(destroy_response))
        return 0;
    return lgn_fail(-ELIBACC, "--http needs libmicrohttpd: %s; install libmicrohttpd12", dlerror());
}
