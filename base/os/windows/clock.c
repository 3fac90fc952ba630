#include "base/os/clock.h"

#include "base/os/windows/system.h"

double sono_now_s(void)
{
    LARGE_INTEGER count, rate_hz;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate_hz);
    return (double)count.QuadPart / (double)rate_hz.QuadPart;
}

/* Windows counts tenths of a microsecond since 1601. */
double sono_unix_time_s(void)
{
    const int64_t at_1970 = INT64_C(116444736000000000);
    FILETIME now;
    GetSystemTimePreciseAsFileTime(&now);
    return 1e-7 * (double)(((int64_t)now.dwHighDateTime << 32 | now.dwLowDateTime) - at_1970);
}

/* Sleep would wait for the scheduler's next tick, which comes every 16 ms. */
void sono_sleep(double duration_s)
{
    enum { HIGH_RESOLUTION = 2 };
    if (!(duration_s > 0))
        return;
    LARGE_INTEGER from_now = {.QuadPart = -(int64_t)ceil(1e7 * fmin(duration_s, 1e9))};
    HANDLE timer = CreateWaitableTimerExW(NULL, NULL, HIGH_RESOLUTION, TIMER_ALL_ACCESS);
    if (timer && SetWaitableTimer(timer, &from_now, 0, NULL, NULL, FALSE))
        WaitForSingleObject(timer, INFINITE);
    else
        Sleep(sono_milliseconds(duration_s));
    if (timer)
        CloseHandle(timer);
}

void sono_sleep_until(double deadline_s) { sono_sleep(deadline_s - sono_now_s()); }

void sono_cond_init(pthread_cond_t *cond) { *cond = (pthread_cond_t)PTHREAD_COND_INITIALIZER; }

/* A timeout can come a tick early, and then counts as a spurious wake-up. */
bool sono_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, double deadline_s)
{
    return SleepConditionVariableSRW((CONDITION_VARIABLE *)cond, (SRWLOCK *)&lock->lock,
                                     sono_milliseconds(deadline_s - sono_now_s()), 0) ||
           sono_now_s() < deadline_s;
}
