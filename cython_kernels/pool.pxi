# The workers that all networks share. A caller hires the free ones for a run, and works alongside them.

from libc.stdint cimport int64_t
from posix.signal cimport SIG_SETMASK, sigfillset, sigset_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec


cdef extern from "threading.h" nogil:
    int64_t atomic_read(int64_t* word)
    void atomic_write(int64_t* word, int64_t value)
    void atomic_publish(int64_t* word, int64_t value)  # a write that later reads need not wait for
    int64_t atomic_add(int64_t* word, int64_t amount)
    bint atomic_replace(int64_t* word, int64_t expected, int64_t value)
    void relax()

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    int pthread_create(pthread_t*, void*, void* (*)(void*) noexcept nogil, void*)
    int pthread_detach(pthread_t)
    int pthread_sigmask(int, const sigset_t*, sigset_t*)
    int pthread_atfork(void*, void*, void (*)() noexcept nogil)
    int pthread_mutex_init(pthread_mutex_t*, void*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_cond_init(pthread_cond_t*, void*)
    int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*)
    int pthread_cond_signal(pthread_cond_t*)

cdef enum:
    MOST_THREADS = 1024
    SPIN_MICROSECONDS = 500  # long enough to bridge the Python between two runs
    SPINS_BEFORE_YIELDING = 2000

cdef enum:
    FREE
    HIRED
    OFFERED
    WORKING
    DONE

ctypedef void (*Work)(void* job, int lane) noexcept nogil

cdef struct Worker:
    int64_t state
    int64_t asleep
    Work work
    void* job
    int lane
    pthread_mutex_t mutex
    pthread_cond_t wake
    char apart[128]  # from the next worker's cache lines

cdef Worker workers[MOST_THREADS]
cdef int64_t worker_count = 0
cdef int64_t busy_threads = 0


cdef inline void be_patient(int* spins) noexcept nogil:
    if spins[0] < SPINS_BEFORE_YIELDING:
        spins[0] += 1
        relax()
    else:
        sched_yield()  # the thread that we wait for may need this core


cdef double seconds() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec + now.tv_nsec * 1e-9


cdef void await_offer(Worker* worker) noexcept nogil:
    cdef double bedtime = seconds() + SPIN_MICROSECONDS * 1e-6
    cdef int _spin
    while seconds() < bedtime:
        for _spin in range(SPINS_BEFORE_YIELDING):
            if atomic_read(&worker.state) == OFFERED:
                return
            relax()
        sched_yield()
    pthread_mutex_lock(&worker.mutex)
    atomic_write(&worker.asleep, True)
    if atomic_read(&worker.state) != OFFERED:
        pthread_cond_wait(&worker.wake, &worker.mutex)
    atomic_write(&worker.asleep, False)
    pthread_mutex_unlock(&worker.mutex)


cdef void* serve(void* argument) noexcept nogil:
    cdef Worker* worker = <Worker*>argument
    while True:
        await_offer(worker)
        if atomic_replace(&worker.state, OFFERED, WORKING):
            worker.work(worker.job, worker.lane)
            atomic_write(&worker.state, DONE)


cdef void start_workers(int count) noexcept:
    """Grow the pool. The GIL keeps two callers from doing so at once. A run does with fewer if this fails."""
    cdef Worker* worker
    cdef pthread_t thread
    cdef sigset_t every_signal, usual
    if worker_count >= count:
        return
    sigfillset(&every_signal)
    pthread_sigmask(SIG_SETMASK, &every_signal, &usual)  # signals belong to Python's threads
    while worker_count < count:
        worker = workers + worker_count
        worker.state, worker.asleep = FREE, False
        pthread_mutex_init(&worker.mutex, NULL)
        pthread_cond_init(&worker.wake, NULL)
        if pthread_create(&thread, NULL, serve, worker):
            break
        pthread_detach(thread)
        atomic_add(&worker_count, 1)
    pthread_sigmask(SIG_SETMASK, &usual, NULL)


cdef int hire(Worker** crew, int wanted, int cores) noexcept nogil:
    """Take up to `wanted` free workers, but none for which other callers leave no core."""
    cdef int hired = 0
    cdef int index
    wanted = min(wanted, cores - atomic_add(&busy_threads, 1))
    for index in range(atomic_read(&worker_count)):
        if hired < wanted and atomic_replace(&workers[index].state, FREE, HIRED):
            crew[hired] = workers + index
            hired += 1
    atomic_add(&busy_threads, hired)
    return hired


cdef void work_together(Worker** crew, int hired, Work work, void* job) noexcept nogil:
    """Run `work` as lane 0 and offer it to the crew, then let them go. It must finish even if none turns up."""
    cdef int index, spins = 0
    for index in range(hired):
        crew[index].work, crew[index].job, crew[index].lane = work, job, index + 1
        atomic_write(&crew[index].state, OFFERED)
        if atomic_read(&crew[index].asleep):
            pthread_mutex_lock(&crew[index].mutex)
            pthread_cond_signal(&crew[index].wake)
            pthread_mutex_unlock(&crew[index].mutex)
    work(job, 0)
    for index in range(hired):
        if not atomic_replace(&crew[index].state, OFFERED, FREE):
            while atomic_read(&crew[index].state) != DONE:
                be_patient(&spins)
            atomic_write(&crew[index].state, FREE)
    atomic_add(&busy_threads, -1 - hired)


cdef void forget_workers() noexcept nogil:
    """A forked child has none of its parent's other threads."""
    global worker_count, busy_threads
    worker_count = busy_threads = 0


pthread_atfork(NULL, NULL, forget_workers)
