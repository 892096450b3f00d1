//go:build ucx && cgo && linux && !portable

// Starts UCX's operations, and queues their events.

#include <stdlib.h>
#include <string.h>

#include "state.h"

enum {
    // From this size on, borrowing UCX's buffer costs less than a copy.
    LEND_FROM = 1024,
    // With no more than these out in each queue, a worker of the host needs no second segment of
    // buffers. A peer would map that on first use, and UCX can abort if its owner has died by then.
    MAX_LENT = 24,
    // This is more than it takes to empty UCX's receive queues once.
    SETTLE_TURNS = 4096,
};

static size_t event_size(size_t copied) { return sizeof(rw_event) + ((copied + 7) & ~(size_t)7); }

static rw_event *push(rw_library *l, rw_event event) {
    struct queue *q = &l->filling;
    size_t at = q->size;
    q->size += event_size(event.copied);
    if (q->size > q->room) {
        q->room = 2 * q->size;
        q->bytes = rw_must(realloc(q->bytes, q->room));
    }
    rw_event *slot = (rw_event *)(q->bytes + at);
    *slot = event;
    return slot;
}

// give_back returns to UCX the buffers of one worker, or with NULL of all.
static void give_back(rw_library *l, struct queue *q, const rw_worker *only) {
    for (size_t at = 0; q->lent > 0 && at < q->size;) {
        rw_event *event = (rw_event *)(q->bytes + at);
        at += event_size(event->copied);
        if (event->lent && (!only || event->worker == only)) {
            l->ucp_am_data_release(event->worker->ucp, event->lent);
            *event = (rw_event){.kind = RW_DROPPED};
            q->lent--;
        }
    }
}

void rw_drop_lent(rw_worker *w) {
    give_back(w->library, &w->library->reading, w);
    give_back(w->library, &w->library->filling, w);
}

static ucs_status_t borrow(rw_library *l, rw_event event) {
    push(l, event);
    l->filling.lent++;
    return UCS_INPROGRESS;
}

ucs_status_t rw_on_message(void *worker, const void *header, size_t header_size, void *data, size_t size,
                           const ucp_am_recv_param_t *param) {
    rw_worker *w = worker;
    rw_library *l = w->library;
    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        rw_event rts = {.kind = RW_RTS, .length = size, .lent = data, .worker = w};
        if (header_size != sizeof rts.id || size > UINT32_MAX) return UCS_OK; // not one of ours
        memcpy(&rts.id, header, sizeof rts.id);
        return borrow(l, rts);
    }
    if (size > UINT16_MAX) return UCS_OK; // not one of ours
    if (size >= LEND_FROM && param->recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA && l->filling.lent < MAX_LENT) {
        return borrow(l, (rw_event){.kind = RW_MESSAGE, .length = size, .lent = data, .worker = w});
    }
    memcpy(push(l, (rw_event){.kind = RW_MESSAGE, .length = size, .copied = size}) + 1, data, size);
    return UCS_OK;
}

static void finish(rw_library *l, struct pending op, ucs_status_t status) {
    push(l, (rw_event){.kind = RW_DONE, .id = op.id, .status = status});
}

static void on_done(void *request, ucs_status_t status, void *arg) {
    rw_library *l = arg;
    finish(l, *(struct pending *)request, status);
    l->ucp_request_free(request);
}

// fetch is not kept in the request, because a receive's callback may run before its call returns.
struct fetch {
    rw_library *l;
    uint64_t id;
};

static void on_fetched(void *request, ucs_status_t status, size_t size, void *arg) {
    struct fetch *f = arg;
    finish(f->l, (struct pending){.id = f->id}, status);
    if (request) f->l->ucp_request_free(request);
    free(f);
}

static void on_broken(void *arg, ucp_ep_h ep, ucs_status_t status) {
    push(arg, (rw_event){.kind = RW_BROKEN, .id = (uintptr_t)ep, .status = status});
}

static unsigned progress(rw_library *l) {
    unsigned progressed = 0;
    for (rw_worker *w = l->workers; w; w = w->next) progressed += l->ucp_worker_progress(w->ucp);
    return progressed;
}

rw_batch rw_poll(uintptr_t library, int turns) {
    rw_library *l = (rw_library *)library;
    give_back(l, &l->reading, NULL);
    l->reading.size = 0;
    unsigned progressed;
    while (!(progressed = progress(l)) && l->filling.size == 0 && --turns > 0) continue;
    if (l->filling.size == 0) return (rw_batch){.progressed = progressed};
    struct queue full = l->filling;
    l->filling = l->reading;
    l->reading = full;
    return (rw_batch){.events = full.bytes, .size = full.size, .progressed = 1};
}

void rw_settle(rw_library *l) {
    for (int turn = 0; turn < SETTLE_TURNS && progress(l); turn++) continue;
}

// UCX may only be armed once its progress has come to rest.
int rw_arm(rw_library *l) {
    if (l->filling.size > 0 || progress(l) > 0) return 0;
    for (rw_worker *w = l->workers; w; w = w->next) {
        if (l->ucp_worker_arm(w->ucp) != UCS_OK) return 0;
    }
    return l->filling.size == 0;
}

rw_result rw_connect(rw_worker *w, const char *address) {
    rw_library *l = w->library;
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = (const ucp_address_t *)address,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {.cb = on_broken, .arg = l},
    };
    ucp_ep_h ep = NULL;
    ucs_status_t status = l->ucp_ep_create(w->ucp, &params, &ep);
    return (rw_result){.handle = (uintptr_t)ep, .status = status};
}

static ucp_request_param_t request(rw_library *l, uint32_t fields, uint32_t flags) {
    return (ucp_request_param_t){
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | fields,
        .flags = flags,
        .cb.send = on_done,
        .user_data = l,
        .memory_type = UCS_MEMORY_TYPE_HOST,
    };
}

static void track(rw_library *l, ucs_status_ptr_t started, struct pending op) {
    if (UCS_PTR_IS_PTR(started)) {
        *(struct pending *)started = op;
    } else {
        finish(l, op, UCS_PTR_STATUS(started));
    }
}

// A message has no UCX header, which before 1.14 would have to outlive the call.
int rw_send(uintptr_t library, uintptr_t ep, uintptr_t data, size_t size, uint64_t id) {
    rw_library *l = (rw_library *)library;
    ucp_request_param_t param =
        request(l, UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE, UCP_AM_SEND_FLAG_EAGER);
    ucs_status_ptr_t started = l->ucp_am_send_nbx((ucp_ep_h)ep, MESSAGE_ID, NULL, 0, (void *)data, size, &param);
    if (!UCS_PTR_IS_PTR(started)) return UCS_PTR_STATUS(started);
    track(l, started, (struct pending){.id = id});
    return 1;
}

rw_result rw_unpack_key(rw_library *l, uintptr_t ep, const char *packed) {
    ucp_rkey_h key = NULL;
    ucs_status_t status = l->ucp_ep_rkey_unpack((ucp_ep_h)ep, packed, &key);
    return (rw_result){.handle = (uintptr_t)key, .status = status};
}

void rw_destroy_key(rw_library *l, uintptr_t key) { l->ucp_rkey_destroy((ucp_rkey_h)key); }

void rw_transfer(rw_library *l, uintptr_t ep, int put, uintptr_t local, size_t size, uintptr_t region,
                 int scope, uint64_t remote, uintptr_t key, uint64_t id) {
    ucp_request_param_t param = request(l, UCP_OP_ATTR_FIELD_MEMORY_TYPE | (region ? UCP_OP_ATTR_FIELD_MEMH : 0), 0);
    if (region) param.memh = ((rw_region *)region)->in[scope].handle;
    track(l,
          put ? l->ucp_put_nbx((ucp_ep_h)ep, (void *)local, size, remote, (ucp_rkey_h)key, &param)
              : l->ucp_get_nbx((ucp_ep_h)ep, (void *)local, size, remote, (ucp_rkey_h)key, &param),
          (struct pending){.id = id});
}

void rw_send_rts(rw_library *l, uintptr_t ep, uintptr_t header, uintptr_t data, size_t size, uint64_t id) {
    ucp_request_param_t param =
        request(l, UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE, UCP_AM_SEND_FLAG_RNDV);
    track(l, l->ucp_am_send_nbx((ucp_ep_h)ep, MESSAGE_ID, (void *)header, sizeof id, (void *)data, size, &param),
          (struct pending){.id = id});
}

void rw_fetch(rw_library *l, rw_event *rts, uintptr_t local) {
    ucp_request_param_t param = request(l, UCP_OP_ATTR_FIELD_MEMORY_TYPE, 0);
    struct fetch *f = rw_must(malloc(sizeof *f));
    *f = (struct fetch){l, rts->id};
    param.cb.recv_am = on_fetched;
    param.user_data = f;
    ucs_status_ptr_t started = l->ucp_am_recv_data_nbx(rts->worker->ucp, rts->lent, (void *)local, rts->length, &param);
    if (!UCS_PTR_IS_PTR(started)) on_fetched(NULL, UCS_PTR_STATUS(started), 0, f);
    rts->lent = NULL;
    l->reading.lent--;
}

void rw_flush(rw_library *l, uintptr_t ep, uint64_t id) {
    ucp_request_param_t param = request(l, 0, 0);
    track(l, l->ucp_ep_flush_nbx((ucp_ep_h)ep, &param), (struct pending){.id = id});
}

int rw_flush_worker(rw_worker *w, uint64_t id) {
    rw_library *l = w->library;
    ucp_request_param_t param = request(l, 0, 0);
    ucs_status_ptr_t started = l->ucp_worker_flush_nbx(w->ucp, &param);
    track(l, started, (struct pending){.id = id});
    return started == NULL;
}

void rw_disconnect(rw_library *l, uintptr_t ep, uint64_t id) {
    ucp_request_param_t param = request(l, UCP_OP_ATTR_FIELD_FLAGS, UCP_EP_CLOSE_FLAG_FORCE);
    track(l, l->ucp_ep_close_nbx((ucp_ep_h)ep, &param), (struct pending){.id = id});
}
