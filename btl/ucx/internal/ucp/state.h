// What library.c and shim.c share, and Go does not see.

#include <ucp/api/ucp.h>

#include "shim.h"

#define FUNCTIONS(X)                                                                                    \
    X(ucp_get_version) X(ucp_get_version_string) X(ucs_status_string)                                   \
    X(ucp_config_read) X(ucp_config_modify) X(ucp_config_print) X(ucp_config_release)                   \
    X(ucp_init_version) X(ucp_context_query) X(ucp_cleanup)                                             \
    X(ucp_worker_create) X(ucp_worker_query) X(ucp_worker_destroy) X(ucp_worker_release_address)        \
    X(ucp_worker_arm) X(ucp_worker_progress) X(ucp_worker_set_am_recv_handler) X(ucp_worker_flush_nbx)  \
    X(ucp_ep_create) X(ucp_ep_print_info) X(ucp_ep_flush_nbx) X(ucp_ep_close_nbx) X(ucp_request_free)   \
    X(ucp_am_send_nbx) X(ucp_am_recv_data_nbx) X(ucp_am_data_release) X(ucp_get_nbx) X(ucp_put_nbx)     \
    X(ucp_mem_map) X(ucp_mem_unmap) X(ucp_rkey_pack) X(ucp_rkey_buffer_release)                         \
    X(ucp_ep_rkey_unpack) X(ucp_rkey_destroy)

enum { MESSAGE_ID = 0 };

struct queue {
    char *bytes;
    size_t size, room;
    unsigned lent;
};

struct rw_library {
#define FIELD(name) __typeof__(name) *name;
    FUNCTIONS(FIELD)
    unsigned minor;
    int epoll; // for the events of all workers
    ucp_context_h contexts[RW_SCOPES];
    rw_worker *workers;
    // Go reads one queue while the calls that it makes meanwhile fill the other.
    struct queue filling, reading;
};

struct rw_worker {
    rw_library *library;
    rw_worker *next;
    ucp_worker_h ucp;
    ucp_worker_attr_t granted;
};

// pending is our part of a UCX request.
struct pending {
    uint64_t id;
};

void *rw_must(void *memory);
ucs_status_t rw_on_message(void *worker, const void *header, size_t header_size, void *data, size_t size,
                           const ucp_am_recv_param_t *param);
// rw_drop_lent takes the worker's buffers out of the queues, with their events.
void rw_drop_lent(rw_worker *w);
