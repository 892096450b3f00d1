//go:build ucx && cgo && linux && !portable

// Loads UCX, and makes its contexts, workers and registrations.

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "state.h"

enum { OLDEST_MINOR = 13 };

// The environment belongs to the process, and so must its lock.
static pthread_mutex_t environment = PTHREAD_MUTEX_INITIALIZER;

void rw_lock_environment(void) { pthread_mutex_lock(&environment); }
void rw_unlock_environment(void) { pthread_mutex_unlock(&environment); }

void *rw_must(void *memory) {
    if (!memory) {
        fputs("rankwire: ucx: out of memory\n", stderr);
        abort();
    }
    return memory;
}

// The library is never unloaded: it has threads and exit handlers of its own.
rw_library *rw_load(const char *path, int epoll, char *why, size_t why_size) {
    rw_library *l = rw_must(calloc(1, sizeof *l));
    l->epoll = epoll;
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
#define FOUND(name) &&(l->name = dlsym(handle, #name))
    if (handle FUNCTIONS(FOUND)) {
        unsigned major, release;
        l->ucp_get_version(&major, &l->minor, &release);
        if (major == 1 && l->minor >= OLDEST_MINOR) return l;
        snprintf(why, why_size, "%s is UCX %s", path, l->ucp_get_version_string());
    } else {
        snprintf(why, why_size, "%s", dlerror());
    }
    free(l);
    return NULL;
}

const char *rw_version(rw_library *l) { return l->ucp_get_version_string(); }
unsigned rw_minor(rw_library *l) { return l->minor; }
const char *rw_status_text(rw_library *l, int status) { return l->ucs_status_string(status); }

void rw_close(rw_library *l) {
    while (l->workers) rw_destroy_worker(l->workers);
    for (int scope = 0; scope < RW_SCOPES; scope++) {
        if (l->contexts[scope]) l->ucp_cleanup(l->contexts[scope]);
    }
    close(l->epoll);
    free(l->reading.bytes);
    free(l->filling.bytes);
    free(l);
}

char *rw_settings(rw_library *l) {
    char *text;
    size_t size;
    FILE *stream = rw_must(open_memstream(&text, &size));
    ucp_config_t *config;
    if (l->ucp_config_read(NULL, NULL, &config) == UCS_OK) {
        l->ucp_config_print(config, stream, NULL, UCS_CONFIG_PRINT_CONFIG);
        l->ucp_config_release(config);
    }
    fclose(stream);
    return text;
}

char *rw_describe(rw_library *l, uintptr_t ep) {
    char *text;
    size_t size;
    FILE *stream = rw_must(open_memstream(&text, &size));
    l->ucp_ep_print_info((ucp_ep_h)ep, stream);
    fclose(stream);
    return text;
}

rw_grant rw_start(rw_library *l, int scope, const char *transports) {
    ucp_config_t *config;
    ucs_status_t status = l->ucp_config_read(NULL, NULL, &config);
    if (status) return (rw_grant){.status = status};
    ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_SIZE | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
        .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP,
        .request_size = sizeof(struct pending),
        .mt_workers_shared = 1, // rw_map runs beside the workers
    };
    ucp_context_attr_t granted = {.field_mask = UCP_ATTR_FIELD_THREAD_MODE};
    status = l->ucp_config_modify(config, "TLS", transports);
    // The host's list is ours, and may name what this UCX lacks.
    if (!status && scope == RW_HOST) status = l->ucp_config_modify(config, "WARN_INVALID_CONFIG", "n");
    if (!status) status = l->ucp_init_version(1, OLDEST_MINOR, &params, config, &l->contexts[scope]);
    if (!status) status = l->ucp_context_query(l->contexts[scope], &granted);
    l->ucp_config_release(config);
    return (rw_grant){.status = status, .thread_mode = granted.thread_mode};
}

rw_grant rw_create_worker(rw_library *l, int scope) {
    ucp_worker_params_t params = {
        .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE | UCP_WORKER_PARAM_FIELD_EVENT_FD,
        .thread_mode = UCS_THREAD_MODE_SERIALIZED, // goroutines change threads
        .event_fd = l->epoll,
    };
    ucp_worker_h ucp;
    ucs_status_t status = l->ucp_worker_create(l->contexts[scope], &params, &ucp);
    if (status) return (rw_grant){.status = status};

    rw_worker *w = rw_must(malloc(sizeof *w));
    *w = (rw_worker){l, l->workers, ucp, {.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE | UCP_WORKER_ATTR_FIELD_ADDRESS}};
    l->workers = w;
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = MESSAGE_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = rw_on_message,
        .arg = w,
    };
    if ((status = l->ucp_worker_set_am_recv_handler(ucp, &handler)) || (status = l->ucp_worker_query(ucp, &w->granted))) {
        rw_destroy_worker(w);
        return (rw_grant){.status = status};
    }
    return (rw_grant){.worker = w, .thread_mode = w->granted.thread_mode};
}

void rw_destroy_worker(rw_worker *w) {
    rw_library *l = w->library;
    rw_worker **at = &l->workers;
    while (*at != w) at = &(*at)->next;
    *at = w->next;
    rw_drop_lent(w);
    if (w->granted.address) l->ucp_worker_release_address(w->ucp, w->granted.address);
    l->ucp_worker_destroy(w->ucp);
    free(w);
}

const void *rw_address(rw_worker *w, size_t *size) {
    *size = w->granted.address_length;
    return w->granted.address;
}

static ucs_status_t map(rw_library *l, ucp_context_h context, const ucp_mem_map_params_t *params, rw_mapping *m) {
    ucp_mem_h handle;
    ucs_status_t status = l->ucp_mem_map(context, params, &handle);
    if (status) return status;
    m->handle = handle;
    void *key;
    if (!(status = l->ucp_rkey_pack(context, handle, &key, &m->key_size))) m->key = key;
    return status;
}

rw_mapped rw_map(rw_library *l, uintptr_t data, size_t size) {
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .address = (void *)data,
        .length = size,
        .memory_type = UCS_MEMORY_TYPE_HOST,
    };
    rw_region *region = rw_must(calloc(1, sizeof *region));
    for (int scope = 0; scope < RW_SCOPES; scope++) {
        ucs_status_t status = l->contexts[scope] ? map(l, l->contexts[scope], &params, &region->in[scope]) : UCS_OK;
        if (status) {
            rw_unmap(l, (uintptr_t)region);
            return (rw_mapped){.status = status};
        }
    }
    return (rw_mapped){.region = region};
}

void rw_unmap(rw_library *l, uintptr_t region) {
    for (int scope = 0; scope < RW_SCOPES; scope++) {
        rw_mapping *m = &((rw_region *)region)->in[scope];
        if (m->key) l->ucp_rkey_buffer_release(m->key);
        if (m->handle) l->ucp_mem_unmap(l->contexts[scope], m->handle);
    }
    free((rw_region *)region);
}
