// The C side of package ucp. UCX's callbacks only append to a queue, which
// rw_poll hands to Go, so nothing calls back into Go.
//
// Handles and buffers cross as integers. A buffer is C's own, or is pinned by
// the caller until the operation's event.

#include <stddef.h>
#include <stdint.h>

typedef struct rw_library rw_library;
typedef struct rw_worker rw_worker;

enum rw_scope { RW_NETWORK, RW_HOST, RW_SCOPES };

enum rw_kind { RW_DROPPED, RW_MESSAGE, RW_DONE, RW_BROKEN, RW_RTS };

// An event is followed in the queue by `copied` bytes, padded to a multiple of 8.
typedef struct {
    uint64_t id;       // RW_DONE, RW_RTS: the operation. RW_BROKEN: the endpoint
    void *lent;        // a message that is still in UCX's buffer, or an RTS, or NULL
    rw_worker *worker; // that lent it
    uint32_t length;   // of the message
    uint32_t copied;
    int32_t kind;
    int32_t status;
} rw_event;

// A batch is valid until the next rw_poll.
typedef struct {
    char *events;
    uint32_t size;
    uint32_t progressed;
} rw_batch;

typedef struct {
    uintptr_t handle;
    int status;
} rw_result;

typedef struct {
    rw_worker *worker;
    int status;
    int thread_mode; // which may be lower than the one asked for
} rw_grant;

typedef struct {
    void *handle, *key;
    size_t key_size;
} rw_mapping;

// A region is registered in each scope that has a context.
typedef struct {
    rw_mapping in[RW_SCOPES];
} rw_region;

typedef struct {
    rw_region *region;
    int status;
} rw_mapped;

void rw_lock_environment(void);
void rw_unlock_environment(void);

// rw_load returns NULL, and fills why, if the library is missing or is not UCX.
// Otherwise it takes over the epoll set.
rw_library *rw_load(const char *path, int epoll, char *why, size_t why_size);
const char *rw_version(rw_library *l);
unsigned rw_minor(rw_library *l);
const char *rw_status_text(rw_library *l, int status);
rw_grant rw_start(rw_library *l, int scope, const char *transports);
void rw_close(rw_library *l);

// These two return text, which the caller frees.
char *rw_settings(rw_library *l);
char *rw_describe(rw_library *l, uintptr_t ep);

rw_grant rw_create_worker(rw_library *l, int scope);
void rw_destroy_worker(rw_worker *w);
const void *rw_address(rw_worker *w, size_t *size);

// rw_poll and rw_send take the library as an integer, which spares cgo's check of a pointer.
rw_batch rw_poll(uintptr_t library, int turns);
void rw_settle(rw_library *l);
int rw_arm(rw_library *l);

rw_result rw_connect(rw_worker *w, const char *address);
// rw_send returns 0, a negative status, or 1 if an RW_DONE will follow.
int rw_send(uintptr_t library, uintptr_t ep, uintptr_t data, size_t size, uint64_t id);

rw_result rw_unpack_key(rw_library *l, uintptr_t ep, const char *packed);
void rw_destroy_key(rw_library *l, uintptr_t key);

// Each of these ends in one RW_DONE.
void rw_transfer(rw_library *l, uintptr_t ep, int put, uintptr_t local, size_t size, uintptr_t region,
                 int scope, uint64_t remote, uintptr_t key, uint64_t id);
void rw_send_rts(rw_library *l, uintptr_t ep, uintptr_t header, uintptr_t data, size_t size, uint64_t id);
void rw_fetch(rw_library *l, rw_event *rts, uintptr_t local);
void rw_flush(rw_library *l, uintptr_t ep, uint64_t id);
int rw_flush_worker(rw_worker *w, uint64_t id);
void rw_disconnect(rw_library *l, uintptr_t ep, uint64_t id);

// These two may run beside any other call but rw_close.
rw_mapped rw_map(rw_library *l, uintptr_t data, size_t size);
void rw_unmap(rw_library *l, uintptr_t region);
