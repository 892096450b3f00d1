// The C side of package ucp. UCX's callbacks only append to a queue, which
// rw_poll hands to Go, so nothing calls back into Go.
//
// Handles and buffers cross as integers. A buffer is C's own, or is pinned by
// the caller until the operation's event.

#include <stddef.h>
#include <stdint.h>

typedef struct rw_worker rw_worker;

enum rw_kind { RW_MESSAGE = 1, RW_DONE, RW_BROKEN, RW_RTS };

// An event is followed in the queue by `copied` bytes, padded to a multiple of 8.
typedef struct {
    uint64_t id;     // RW_DONE, RW_RTS: the operation. RW_BROKEN: the endpoint
    void *lent;      // a message that is still in UCX's buffer, or an RTS, or NULL
    uint32_t length; // of the message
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
    uint32_t key_size;
} rw_result;

void rw_lock_environment(void);
void rw_unlock_environment(void);

// rw_load returns NULL, and fills why, if the library is missing or is not UCX.
rw_worker *rw_load(const char *library, char *why, size_t why_size);
const char *rw_version(rw_worker *w);
unsigned rw_minor(rw_worker *w);
const char *rw_status_text(rw_worker *w, int status);
int rw_start(rw_worker *w);
void rw_close(rw_worker *w);
const void *rw_address(rw_worker *w, size_t *size);
int rw_event_fd(rw_worker *w);

// rw_poll and rw_send take the worker as an integer, which spares cgo's check of a pointer.
rw_batch rw_poll(uintptr_t worker, int turns);
void rw_settle(rw_worker *w);
int rw_arm(rw_worker *w);

rw_result rw_connect(rw_worker *w, const char *address);
// rw_send returns 0, a negative status, or 1 if an RW_DONE will follow.
int rw_send(uintptr_t worker, uintptr_t ep, uintptr_t data, size_t size, uint64_t id);

// Each of these ends in one RW_DONE.
void rw_transfer(rw_worker *w, uintptr_t ep, int put, uintptr_t local, size_t size, uintptr_t region,
                 uint64_t remote, const char *key, uint64_t id);
void rw_send_rts(rw_worker *w, uintptr_t ep, uintptr_t header, uintptr_t data, size_t size, uint64_t id);
void rw_fetch(rw_worker *w, rw_event *rts, uintptr_t local);
int rw_flush(rw_worker *w, uintptr_t ep, uint64_t id);
void rw_disconnect(rw_worker *w, uintptr_t ep, uint64_t id);

// These two may run beside any other call but rw_close.
rw_result rw_map(rw_worker *w, uintptr_t data, size_t size, char *key, size_t key_room);
void rw_unmap(rw_worker *w, uintptr_t region);
