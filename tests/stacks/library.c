/* It makes its system call itself, so that its own frame is the innermost, as one of libc's would be. */

#include <sys/syscall.h>
#include <time.h>

__attribute__((noinline)) static long INNER(long steps, long sleep_ns) {
    volatile long values[40] = {0};
    for (long step = 0; step < steps; step++) {
        values[step % 40] += step;
    }
    struct timespec time = {0, sleep_ns};
    long result = SYS_nanosleep;
    __asm__ volatile("syscall" : "+a"(result) : "D"(&time), "S"(0L) : "rcx", "r11", "rbx", "r12", "memory");
    return result + values[0];
}

long work(long steps, long sleep_ns) {
    return INNER(steps, sleep_ns) + MARK;
}
