/* Device and pinned memory, both in the host's heap, and copies that move real bytes. */
#include <stdlib.h>

#include "model.h"

/* Invented speeds, in bytes per nanosecond, that tests can tell apart. */
enum { PAGEABLE_SPEED = 10, PINNED_SPEED = 50, DEVICE_SPEED = 1000 };

static const uint64_t total_bytes = 80ULL << 30U;
static const uint64_t other_processes_bytes = 1ULL << 30U;

struct block {
    /* NULL for pinned host memory. */
    CUcontext context;
    char *start;
    size_t bytes;
    struct block *next;
};

static struct block *blocks;

static CUresult add_block(char **start, size_t bytes, bool on_device) {
    CUcontext context = NULL;
    TRY(current_context(&context));
    struct block *block = allocate(sizeof *block);
    *start = allocate(bytes + 1);
    *block = (struct block){on_device ? context : NULL, *start, bytes, blocks};
    blocks = block;
    context->used_bytes += on_device ? bytes : 0;
    if (context->used_bytes > context->pool_peak_bytes) {
        context->pool_peak_bytes = context->used_bytes;
    }
    return CUDA_SUCCESS;
}

static CUresult remove_block(uintptr_t address) {
    for (struct block **link = &blocks; *link != NULL; link = &(*link)->next) {
        struct block *block = *link;
        if ((uintptr_t)block->start == address) {
            if (block->context != NULL) {
                block->context->used_bytes -= block->bytes;
            }
            *link = block->next;
            free(block->start);
            free(block);
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_INVALID_VALUE;
}

/* The memory at an address, if it is within one block of the kind asked for. */
static char *find(uintptr_t address, size_t bytes, bool on_device) {
    for (const struct block *block = blocks; block != NULL; block = block->next) {
        const uintptr_t start = (uintptr_t)block->start;
        if ((block->context != NULL) == on_device && address >= start &&
            address + bytes <= start + block->bytes) {
            return block->start + (address - start);
        }
    }
    return NULL;
}

static CUresult allocate_on_device(CUdeviceptr *pointer, size_t bytes) {
    char *start = NULL;
    TRY(add_block(&start, bytes, true));
    *pointer = (uintptr_t)start;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes) {
    CALL();
    TRY(unsafe_during_capture());
    return allocate_on_device(pointer, bytes);
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream handle) {
    CALL();
    TRY(resolve(handle, &handle));
    return allocate_on_device(pointer, bytes);
}

CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags) {
    (void)flags;
    CALL();
    char *start = NULL;
    TRY(add_block(&start, bytes, false));
    *pointer = start;
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
    CALL();
    return remove_block(pointer);
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream handle) {
    CALL();
    TRY(resolve(handle, &handle));
    return remove_block(pointer);
}

CUresult cuMemFreeHost(void *pointer) {
    CALL();
    return remove_block((uintptr_t)pointer);
}

CUresult cuMemsetD8Async(CUdeviceptr pointer, unsigned char value, size_t bytes, CUstream handle) {
    CALL();
    TRY(resolve(handle, &handle));
    char *target = find(pointer, bytes, true);
    REQUIRE(target != NULL, CUDA_ERROR_INVALID_VALUE);
    for (size_t at = 0; at < bytes; at++) {
        target[at] = (char)value;
    }
    return enqueue(handle, bytes / DEVICE_SPEED);
}

/* A copy from or to pageable memory holds the host up until it is done. */
static CUresult copy(char *target, const char *source, size_t bytes, CUstream handle,
                     unsigned speed) {
    CUstream stream = NULL;
    TRY(resolve(handle, &stream));
    REQUIRE(target != NULL && source != NULL, CUDA_ERROR_INVALID_VALUE);
    TRY(enqueue(stream, bytes / speed));
    for (size_t at = 0; at < bytes; at++) {
        target[at] = source[at];
    }
    wait_until(speed == PAGEABLE_SPEED ? stream->idle_at : 0);
    return CUDA_SUCCESS;
}

static unsigned speed_of(const void *host) {
    return find((uintptr_t)host, 1, false) != NULL ? PINNED_SPEED : PAGEABLE_SPEED;
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream handle) {
    CALL();
    return copy(find(to, bytes, true), from, bytes, handle, speed_of(from));
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream handle) {
    CALL();
    return copy(to, find(from, bytes, true), bytes, handle, speed_of(to));
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream handle) {
    CALL();
    return copy(find(to, bytes, true), find(from, bytes, true), bytes, handle, DEVICE_SPEED);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr pointer) {
    CALL();
    REQUIRE(count == 1 && *attributes == CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CUDA_ERROR_INVALID_VALUE);
    TRY(unsafe_during_capture());
    *(unsigned *)*values = find(pointer, 1, false) != NULL ? CU_MEMORYTYPE_HOST : 0;
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
    (void)device;
    CALL();
    *bytes = total_bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total) {
    CALL();
    CUcontext context = NULL;
    TRY(current_context(&context));
    TRY(unsafe_during_capture());
    *total = total_bytes;
    *free_bytes = total_bytes - other_processes_bytes - context->used_bytes;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device) {
    CALL();
    REQUIRE(device == 0, CUDA_ERROR_INVALID_VALUE);
    *pool = (CUmemoryPool)&contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
    CALL();
    REQUIRE(attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH, CUDA_ERROR_INVALID_VALUE);
    TRY(unsafe_during_capture());
    *(uint64_t *)value = ((CUcontext)pool)->pool_peak_bytes;
    return CUDA_SUCCESS;
}
