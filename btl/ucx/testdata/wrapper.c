// Stands in front of the real libucp. It notes calls in the file TRACE, and with
// LOWER_WORKER or LOWER_CONTEXT reports a lower thread mode than was granted.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <ucp/api/ucp.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static void note(const char *call) {
    FILE *trace = fopen(TRACE, "a");
    fprintf(trace, "%s\n", call);
    fclose(trace);
}

ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void *packed, ucp_rkey_h *key) {
    note("unpack");
    return REAL(ucp_ep_rkey_unpack)(ep, packed, key);
}

void ucp_rkey_destroy(ucp_rkey_h key) {
    note("destroy");
    REAL(ucp_rkey_destroy)(key);
}

ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t *param) {
    note("close");
    return REAL(ucp_ep_close_nbx)(ep, param);
}

#ifdef LOWER_WORKER
ucs_status_t ucp_worker_query(ucp_worker_h worker, ucp_worker_attr_t *attr) {
    ucs_status_t status = REAL(ucp_worker_query)(worker, attr);
    attr->thread_mode = UCS_THREAD_MODE_SINGLE;
    return status;
}
#endif

#ifdef LOWER_CONTEXT
ucs_status_t ucp_context_query(ucp_context_h context, ucp_context_attr_t *attr) {
    ucs_status_t status = REAL(ucp_context_query)(context, attr);
    attr->thread_mode = UCS_THREAD_MODE_SERIALIZED;
    return status;
}
#endif
