/* libmicrohttpd, loaded only when HTTP is asked for: it brings a TLS library with it, which would
 * cost every command time to start, and every server memory. */
#pragma once

#include <microhttpd.h>

struct lgn_mhd {
    __typeof__(MHD_start_daemon) *start_daemon;
    __typeof__(MHD_stop_daemon) *stop_daemon;
    __typeof__(MHD_create_response_from_buffer) *create_response_from_buffer;
    __typeof__(MHD_add_response_header) *add_response_header;
    __typeof__(MHD_queue_response) *queue_response;
    __typeof__(MHD_destroy_response) *destroy_response;
};

/* The library stays loaded for the life of the process. */
int lgn_mhd_load(struct lgn_mhd *mhd);
