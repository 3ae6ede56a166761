/* Events: markers that a stream stamps when it reaches them. */
#include "model.h"

struct CUevent_st {
    CUcontext context;
    unsigned generation;
    bool timed, recorded, destroyed;
    /* The stream whose capture it was last recorded in, if any. */
    CUstream captured_on;
    uint64_t stamp;
};

static bool has_false_elapsed;
static float false_elapsed;

static CUresult check_alive(CUevent event) {
    const bool orphaned = event->generation != event->context->generation;
    misuses += event->destroyed || orphaned;
    REQUIRE(!event->destroyed, CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(!orphaned, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    return event->context->sticky_error;
}

/* What every call that reads an event checks. */
static CUresult check_readable(CUevent event) {
    TRY(check_alive(event));
    if (event->captured_on != NULL) {
        if (event->captured_on->capture != CU_STREAM_CAPTURE_STATUS_NONE) {
            event->captured_on->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
        }
        return CUDA_ERROR_CAPTURED_EVENT;
    }
    return unsafe_during_capture();
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    CALL();
    CUcontext context = NULL;
    TRY(current_context(&context));
    const bool timed = (flags & (unsigned)CU_EVENT_DISABLE_TIMING) == 0;
    *event = allocate(sizeof **event);
    **event =
        (struct CUevent_st){.context = context, .generation = context->generation, .timed = timed};
    timed_events += timed;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
    CALL();
    TRY(check_alive(event));
    event->destroyed = true;
    timed_events -= event->timed;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
    CALL();
    CUstream stream = NULL;
    TRY(resolve(handle, &stream));
    TRY(check_alive(event));
    REQUIRE(event->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
    TRY(enqueue(stream, 0));
    event->captured_on = stream->capture != CU_STREAM_CAPTURE_STATUS_NONE ? stream : NULL;
    event->recorded = true;
    event->stamp = stream->idle_at;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    CALL();
    TRY(check_readable(event));
    return event->stamp <= now ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
    CALL();
    TRY(check_readable(event));
    wait_until(event->stamp);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
    CALL();
    CUstream stream = NULL;
    TRY(resolve(handle, &stream));
    TRY(check_alive(event));
    REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
    stream->idle_at = event->stamp > stream->idle_at ? event->stamp : stream->idle_at;
    return CUDA_SUCCESS;
}

static CUresult elapsed(float *ms, CUevent start, CUevent end) {
    REQUIRE(start->captured_on == NULL && end->captured_on == NULL, CUDA_ERROR_INVALID_VALUE);
    TRY(check_readable(start));
    TRY(check_readable(end));
    REQUIRE(start->timed && end->timed && start->recorded && end->recorded,
            CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(start->context == end->context, CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(start->stamp <= now && end->stamp <= now, CUDA_ERROR_NOT_READY);
    const double ns = (double)(int64_t)(end->stamp - start->stamp);
    *ms = has_false_elapsed ? false_elapsed : (float)(ns / 1e6);
    has_false_elapsed = false;
    return CUDA_SUCCESS;
}

#ifndef OLD_DRIVER
CUresult cuEventElapsedTime_v2(float *ms, CUevent start, CUevent end) {
    CALL();
    return elapsed(ms, start, end);
}
#endif

#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) {
    CALL();
    return elapsed(ms, start, end);
}

/* The next elapsed time that is read is this one. Call it while no other thread is in the driver.
 */
void standin_falsify_elapsed(float ms) {
    has_false_elapsed = true;
    false_elapsed = ms;
}
