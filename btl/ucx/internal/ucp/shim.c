//go:build ucx && cgo && linux

#include "shim.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

#define FUNCTIONS(X)                                                                                    \
    X(ucp_get_version) X(ucp_get_version_string) X(ucs_status_string)                                   \
    X(ucp_config_read) X(ucp_config_release) X(ucp_init_version) X(ucp_cleanup)                         \
    X(ucp_worker_create) X(ucp_worker_destroy) X(ucp_worker_get_address) X(ucp_worker_release_address)  \
    X(ucp_worker_get_efd) X(ucp_worker_arm) X(ucp_worker_progress) X(ucp_worker_set_am_recv_handler)    \
    X(ucp_ep_create) X(ucp_ep_flush_nbx) X(ucp_ep_close_nbx) X(ucp_request_free)                        \
    X(ucp_am_send_nbx) X(ucp_am_data_release) X(ucp_get_nbx) X(ucp_put_nbx)                             \
    X(ucp_mem_map) X(ucp_mem_unmap) X(ucp_rkey_pack) X(ucp_rkey_buffer_release)                         \
    X(ucp_ep_rkey_unpack) X(ucp_rkey_destroy) X(ucp_worker_flush_nbx) X(ucp_am_recv_data_nbx)

enum {
    OLDEST_MINOR = 13,
    MESSAGE_ID = 0,
    // From this size on, borrowing UCX's buffer costs less than a copy.
    LEND_FROM = 1024,
    // This is more than it takes to empty UCX's receive queues once.
    SETTLE_TURNS = 4096,
};

struct queue {
    char *bytes;
    size_t size, room;
    unsigned lent;
};

struct rw_worker {
#define FIELD(name) __typeof__(name) *name;
    FUNCTIONS(FIELD)
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_address_t *address;
    size_t address_size;
    int event_fd;
    unsigned minor;
    // Go reads one queue while the calls that it makes meanwhile fill the other.
    struct queue filling, reading;
};

// pending is our part of a UCX request.
struct pending {
    uint64_t id;
    ucp_rkey_h key;
};

// The environment belongs to the process, and so must its lock.
static pthread_mutex_t environment = PTHREAD_MUTEX_INITIALIZER;

void rw_lock_environment(void) { pthread_mutex_lock(&environment); }
void rw_unlock_environment(void) { pthread_mutex_unlock(&environment); }

static void *must(void *memory) {
    if (!memory) {
        fputs("rankwire: ucx: out of memory\n", stderr);
        abort();
    }
    return memory;
}

static size_t event_size(size_t copied) { return sizeof(rw_event) + ((copied + 7) & ~(size_t)7); }

static rw_event *push(rw_worker *w, rw_event event) {
    struct queue *q = &w->filling;
    size_t at = q->size;
    q->size += event_size(event.copied);
    if (q->size > q->room) {
        q->room = 2 * q->size;
        q->bytes = must(realloc(q->bytes, q->room));
    }
    rw_event *slot = (rw_event *)(q->bytes + at);
    *slot = event;
    return slot;
}

static void empty(rw_worker *w, struct queue *q) {
    for (char *at = q->bytes; q->lent > 0;) {
        rw_event *event = (rw_event *)at;
        if (event->lent) {
            w->ucp_am_data_release(w->worker, event->lent);
            q->lent--;
        }
        at += event_size(event->copied);
    }
    q->size = 0;
}

static ucs_status_t on_rts(rw_worker *w, const void *header, size_t header_size, void *rts, size_t size) {
    rw_event event = {.kind = RW_RTS, .length = size, .lent = rts};
    if (header_size != sizeof event.id || size > UINT32_MAX) return UCS_OK; // not one of ours
    memcpy(&event.id, header, sizeof event.id);
    push(w, event);
    w->filling.lent++;
    return UCS_INPROGRESS;
}

static ucs_status_t on_message(void *arg, const void *header, size_t header_size, void *data, size_t size,
                               const ucp_am_recv_param_t *param) {
    rw_worker *w = arg;
    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) return on_rts(w, header, header_size, data, size);
    if (size > UINT16_MAX) return UCS_OK; // not one of ours
    if (size >= LEND_FROM && param->recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA) {
        push(w, (rw_event){.kind = RW_MESSAGE, .length = size, .lent = data});
        w->filling.lent++;
        return UCS_INPROGRESS;
    }
    memcpy(push(w, (rw_event){.kind = RW_MESSAGE, .length = size, .copied = size}) + 1, data, size);
    return UCS_OK;
}

static void finish(rw_worker *w, struct pending op, ucs_status_t status) {
    if (op.key) w->ucp_rkey_destroy(op.key);
    push(w, (rw_event){.kind = RW_DONE, .id = op.id, .status = status});
}

static void on_done(void *request, ucs_status_t status, void *arg) {
    rw_worker *w = arg;
    finish(w, *(struct pending *)request, status);
    w->ucp_request_free(request);
}

// fetch is not kept in the request, because a receive's callback may run before its call returns.
struct fetch {
    rw_worker *w;
    uint64_t id;
};

static void on_fetched(void *request, ucs_status_t status, size_t size, void *arg) {
    struct fetch *f = arg;
    finish(f->w, (struct pending){.id = f->id}, status);
    if (request) f->w->ucp_request_free(request);
    free(f);
}

static void on_broken(void *arg, ucp_ep_h ep, ucs_status_t status) {
    push(arg, (rw_event){.kind = RW_BROKEN, .id = (uintptr_t)ep, .status = status});
}

// The library is never unloaded: it has threads and exit handlers of its own.
rw_worker *rw_load(const char *library, char *why, size_t why_size) {
    rw_worker *w = must(calloc(1, sizeof *w));
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
#define FOUND(name) &&(w->name = dlsym(handle, #name))
    if (handle FUNCTIONS(FOUND)) {
        unsigned major, release;
        w->ucp_get_version(&major, &w->minor, &release);
        if (major == 1 && w->minor >= OLDEST_MINOR) return w;
        snprintf(why, why_size, "%s is UCX %s", library, w->ucp_get_version_string());
    } else {
        snprintf(why, why_size, "%s", dlerror());
    }
    free(w);
    return NULL;
}

const char *rw_version(rw_worker *w) { return w->ucp_get_version_string(); }
unsigned rw_minor(rw_worker *w) { return w->minor; }
const char *rw_status_text(rw_worker *w, int status) { return w->ucs_status_string(status); }

int rw_start(rw_worker *w) {
    ucp_config_t *config;
    ucs_status_t status = w->ucp_config_read(NULL, NULL, &config);
    if (status) return status;
    ucp_params_t context = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_SIZE | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
        .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP,
        .request_size = sizeof(struct pending),
        .mt_workers_shared = 1, // rw_map runs beside the worker
    };
    status = w->ucp_init_version(1, OLDEST_MINOR, &context, config, &w->context);
    w->ucp_config_release(config);
    if (status) return status;

    ucp_worker_params_t worker = {
        .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
        .thread_mode = UCS_THREAD_MODE_SERIALIZED, // goroutines change threads
    };
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = MESSAGE_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = on_message,
        .arg = w,
    };
    if ((status = w->ucp_worker_create(w->context, &worker, &w->worker))) return status;
    if ((status = w->ucp_worker_set_am_recv_handler(w->worker, &handler))) return status;
    if ((status = w->ucp_worker_get_efd(w->worker, &w->event_fd))) return status;
    return w->ucp_worker_get_address(w->worker, &w->address, &w->address_size);
}

void rw_close(rw_worker *w) {
    empty(w, &w->reading);
    empty(w, &w->filling);
    if (w->address) w->ucp_worker_release_address(w->worker, w->address);
    if (w->worker) w->ucp_worker_destroy(w->worker);
    if (w->context) w->ucp_cleanup(w->context);
    free(w->reading.bytes);
    free(w->filling.bytes);
    free(w);
}

const void *rw_address(rw_worker *w, size_t *size) {
    *size = w->address_size;
    return w->address;
}

int rw_event_fd(rw_worker *w) { return w->event_fd; }

rw_batch rw_poll(uintptr_t worker, int turns) {
    rw_worker *w = (rw_worker *)worker;
    empty(w, &w->reading);
    unsigned progressed;
    while (!(progressed = w->ucp_worker_progress(w->worker)) && w->filling.size == 0 && --turns > 0) continue;
    if (w->filling.size == 0) return (rw_batch){.progressed = progressed};
    struct queue full = w->filling;
    w->filling = w->reading;
    w->reading = full;
    return (rw_batch){.events = full.bytes, .size = full.size, .progressed = 1};
}

void rw_settle(rw_worker *w) {
    for (int turn = 0; turn < SETTLE_TURNS && w->ucp_worker_progress(w->worker); turn++) continue;
}

// UCX may only be armed once its progress has come to rest.
int rw_arm(rw_worker *w) {
    return w->filling.size == 0 && w->ucp_worker_progress(w->worker) == 0 &&
           w->ucp_worker_arm(w->worker) == UCS_OK && w->filling.size == 0;
}

rw_result rw_connect(rw_worker *w, const char *address) {
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = (const ucp_address_t *)address,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {.cb = on_broken, .arg = w},
    };
    ucp_ep_h ep = NULL;
    ucs_status_t status = w->ucp_ep_create(w->worker, &params, &ep);
    return (rw_result){.handle = (uintptr_t)ep, .status = status};
}

static ucp_request_param_t request(rw_worker *w, uint32_t fields, uint32_t flags) {
    return (ucp_request_param_t){
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | fields,
        .flags = flags,
        .cb.send = on_done,
        .user_data = w,
        .memory_type = UCS_MEMORY_TYPE_HOST,
    };
}

static void track(rw_worker *w, ucs_status_ptr_t started, struct pending op) {
    if (UCS_PTR_IS_PTR(started)) {
        *(struct pending *)started = op;
    } else {
        finish(w, op, UCS_PTR_STATUS(started));
    }
}

// A message has no UCX header, which before 1.14 would have to outlive the call.
int rw_send(uintptr_t worker, uintptr_t ep, uintptr_t data, size_t size, uint64_t id) {
    rw_worker *w = (rw_worker *)worker;
    ucp_request_param_t param =
        request(w, UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE, UCP_AM_SEND_FLAG_EAGER);
    ucs_status_ptr_t started = w->ucp_am_send_nbx((ucp_ep_h)ep, MESSAGE_ID, NULL, 0, (void *)data, size, &param);
    if (!UCS_PTR_IS_PTR(started)) return UCS_PTR_STATUS(started);
    track(w, started, (struct pending){.id = id});
    return 1;
}

void rw_transfer(rw_worker *w, uintptr_t ep, int put, uintptr_t local, size_t size, uintptr_t region,
                 uint64_t remote, const char *key, uint64_t id) {
    struct pending op = {.id = id};
    ucs_status_t status = w->ucp_ep_rkey_unpack((ucp_ep_h)ep, key, &op.key);
    if (status) {
        finish(w, (struct pending){.id = id}, status);
        return;
    }
    ucp_request_param_t param = request(w, UCP_OP_ATTR_FIELD_MEMORY_TYPE | (region ? UCP_OP_ATTR_FIELD_MEMH : 0), 0);
    param.memh = (ucp_mem_h)region;
    track(w,
          put ? w->ucp_put_nbx((ucp_ep_h)ep, (void *)local, size, remote, op.key, &param)
              : w->ucp_get_nbx((ucp_ep_h)ep, (void *)local, size, remote, op.key, &param),
          op);
}

void rw_send_rts(rw_worker *w, uintptr_t ep, uintptr_t header, uintptr_t data, size_t size, uint64_t id) {
    ucp_request_param_t param =
        request(w, UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE, UCP_AM_SEND_FLAG_RNDV);
    track(w, w->ucp_am_send_nbx((ucp_ep_h)ep, MESSAGE_ID, (void *)header, sizeof id, (void *)data, size, &param),
          (struct pending){.id = id});
}

void rw_fetch(rw_worker *w, rw_event *rts, uintptr_t local) {
    ucp_request_param_t param = request(w, UCP_OP_ATTR_FIELD_MEMORY_TYPE, 0);
    struct fetch *f = must(malloc(sizeof *f));
    *f = (struct fetch){w, rts->id};
    param.cb.recv_am = on_fetched;
    param.user_data = f;
    ucs_status_ptr_t started = w->ucp_am_recv_data_nbx(w->worker, rts->lent, (void *)local, rts->length, &param);
    if (!UCS_PTR_IS_PTR(started)) on_fetched(NULL, UCS_PTR_STATUS(started), 0, f);
    rts->lent = NULL;
    w->reading.lent--;
}

int rw_flush(rw_worker *w, uintptr_t ep, uint64_t id) {
    ucp_request_param_t param = request(w, 0, 0);
    ucs_status_ptr_t started = ep ? w->ucp_ep_flush_nbx((ucp_ep_h)ep, &param) : w->ucp_worker_flush_nbx(w->worker, &param);
    track(w, started, (struct pending){.id = id});
    return started == NULL;
}

void rw_disconnect(rw_worker *w, uintptr_t ep, uint64_t id) {
    ucp_request_param_t param = request(w, UCP_OP_ATTR_FIELD_FLAGS, UCP_EP_CLOSE_FLAG_FORCE);
    track(w, w->ucp_ep_close_nbx((ucp_ep_h)ep, &param), (struct pending){.id = id});
}

rw_result rw_map(rw_worker *w, uintptr_t data, size_t size, char *key, size_t key_room) {
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .address = (void *)data,
        .length = size,
        .memory_type = UCS_MEMORY_TYPE_HOST,
    };
    ucp_mem_h region;
    ucs_status_t status = w->ucp_mem_map(w->context, &params, &region);
    if (status) return (rw_result){.status = status};

    void *packed;
    size_t key_size = 0;
    if (!(status = w->ucp_rkey_pack(w->context, region, &packed, &key_size))) {
        if (key_size <= key_room) {
            memcpy(key, packed, key_size);
        } else {
            status = UCS_ERR_BUFFER_TOO_SMALL;
        }
        w->ucp_rkey_buffer_release(packed);
    }
    if (status) w->ucp_mem_unmap(w->context, region);
    return (rw_result){.handle = (uintptr_t)region, .status = status, .key_size = key_size};
}

void rw_unmap(rw_worker *w, uintptr_t region) { w->ucp_mem_unmap(w->context, (ucp_mem_h)region); }
