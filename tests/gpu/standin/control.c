/* The lock, the call log, injected faults, and the functions by which tests reach them. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

enum { MAX_NAMES = 128 };

uint64_t now;
int64_t timed_events, misuses;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    const char *name;
    uint64_t count;
} calls[MAX_NAMES];
static struct {
    const char *name;
    uint64_t countdown;
    CUresult code;
} fault;
#ifdef STUB
static CUresult every_call_fails = CUDA_ERROR_STUB_LIBRARY;
#else
static CUresult every_call_fails;
#endif
static bool initialized;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void release_lock(void) { pthread_mutex_unlock(&lock); }

CUresult begin_call(const char *name) {
    take_lock();
    size_t at = 0;
    while (calls[at].name != NULL && calls[at].name != name) {
        at++;
    }
    calls[at].name = name;
    calls[at].count++;
    if (fault.countdown > 0 && strcmp(fault.name, name) == 0) {
        fault.countdown--;
        REQUIRE(fault.countdown > 0, fault.code);
    }
    TRY(every_call_fails);
    const bool needs_init = strcmp(name, "cuInit") != 0 && strcmp(name, "cuDriverGetVersion") != 0;
    REQUIRE(initialized || !needs_init, CUDA_ERROR_NOT_INITIALIZED);
    return CUDA_SUCCESS;
}

void end_call(const CUresult *unused) {
    (void)unused;
    release_lock();
}

void wait_until(uint64_t time) { now = time > now ? time : now; }

/* Handles are never freed, so that a use after destroy is seen and counted. */
void *allocate(size_t bytes) {
    void *memory = calloc(1, bytes);
    if (memory == NULL) {
        abort();
    }
    return memory;
}

void standin_fail_all(CUresult code) {
    take_lock();
    every_call_fails = code;
    release_lock();
}

static void tear_down(void) { standin_fail_all(CUDA_ERROR_DEINITIALIZED); }

static void enter_forked_child(void) {
    every_call_fails = CUDA_ERROR_NOT_INITIALIZED;
    release_lock();
}

CUresult cuInit(unsigned flags) {
    CALL();
    REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
    if (!initialized) {
        /* Exit handlers that were registered before this one find the driver gone. */
        REQUIRE(atexit(tear_down) == 0, CUDA_ERROR_OUT_OF_MEMORY);
        pthread_atfork(take_lock, release_lock, enter_forked_child);
    }
    initialized = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    CALL();
#ifdef OLD_DRIVER
    *version = 12040;
#else
    *version = 13000;
#endif
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult code, const char **text) {
    (void)code;
    CALL();
    *text = "an error of the stand-in driver";
    return CUDA_SUCCESS;
}

/* Moves the clock on, and returns it. */
uint64_t standin_advance(uint64_t ns) {
    take_lock();
    now += ns;
    const uint64_t time = now;
    release_lock();
    return time;
}

/* The nth call of `name` from now on fails. The caller keeps `name` alive. */
void standin_fail(const char *name, uint64_t nth, CUresult code) {
    take_lock();
    fault.name = name;
    fault.countdown = nth;
    fault.code = code;
    release_lock();
}

void standin_fault_device(int device, CUresult code) {
    take_lock();
    contexts[device].sticky_error = code;
    release_lock();
}

/* Takes one entry out of the log: returns its name, or NULL past the last. */
const char *standin_take_calls(size_t at, uint64_t *count) {
    take_lock();
    const char *name = calls[at].name;
    *count = calls[at].count;
    calls[at].count = 0;
    release_lock();
    return name;
}

/* Live events with timing on, uses of dead handles, then each device's retain count. */
void standin_handles(int64_t counts[2 + DEVICES]) {
    take_lock();
    counts[0] = timed_events;
    counts[1] = misuses;
    for (int device = 0; device < DEVICES; device++) {
        counts[2 + device] = contexts[device].retained;
    }
    release_lock();
}
