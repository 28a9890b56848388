"""Runs a list of launches on the thread pool, in one call without the GIL."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.pythread cimport PyThread_get_thread_ident

from graphdsl.cython_kernels.arguments cimport BLOCK_FLOATS, PROGRAM_VALUES, Context, Kernel, Size

import os
import threading

include "pool.pxi"

cdef extern from "Python.h":
    int PyErr_CheckSignals()

cdef enum:
    MOST_TASKS = 0xffff
    PROGRESS_BYTES = 128
    LISTENING_MILLISECONDS = 50

# The part of each lane's memory that is not the kernels' scratch.
LANE_OVERHEAD = PROGRESS_BYTES + PROGRAM_VALUES * BLOCK_FLOATS * sizeof(float)

# A kernel's range of units, cut into tasks. Each lane starts with an equal share of them.
cdef struct Launch:
    Kernel kernel
    const void* arguments
    Size first_unit
    Size units
    Size tasks

# All that a lane tells the others, in one cache line: passing a line between cores can take 200 ns.
cdef struct Progress:
    int64_t cursor  # (launch + 1, front, back) of its share, so that a launch's first claim can also reset it
    int64_t finished  # tasks in this run, of any share

cdef struct Job:
    const Launch* launches
    Size launch_count
    char** slots
    char* lane_memory
    Size lane_bytes
    int lanes
    double* finish_times
    int64_t first_bad  # the first launch that met bad data, or -1
    int64_t cancelled
    double next_listening  # when the caller is next to look for signals


cdef inline Progress* progress_of(const Job* job, int lane) noexcept nogil:
    return <Progress*>(job.lane_memory + lane * job.lane_bytes)


cdef inline bint is_shared(const Job* job, Size index) noexcept nogil:
    return job.lanes > 1 and index < job.launch_count and job.launches[index].tasks > 1


cdef Size claim(const Job* job, Size index, int lane, bint from_front) noexcept nogil:
    """A task of launch `index` from this lane's share, or -1."""
    cdef int64_t* cursor = &progress_of(job, lane).cursor
    cdef int64_t seen, front, back
    cdef Size tasks
    while is_shared(job, index):
        seen, tasks = atomic_read(cursor), job.launches[index].tasks
        if seen >> 32 <= index:
            front, back = ceil_div(tasks * lane, job.lanes), ceil_div(tasks * (lane + 1), job.lanes)
        else:
            front, back = seen >> 16 & MOST_TASKS, seen & MOST_TASKS
        if seen >> 32 > index + 1 or front == back:
            break
        if atomic_replace(cursor, seen, (index + 1) << 32 | (front + from_front) << 16 | (back - (not from_front))):
            return front if from_front else back - 1
    return -1


cdef inline Size ceil_div(Size a, Size b) noexcept nogil:
    return (a + b - 1) // b


cdef inline void run_task(Job* job, Size index, Size task, Context* context) noexcept nogil:
    cdef const Launch* launch = job.launches + index
    cdef Size begin = launch.first_unit + launch.units * task // launch.tasks
    cdef Size end = launch.first_unit + launch.units * (task + 1) // launch.tasks
    if atomic_read(&job.cancelled):
        return
    launch.kernel(launch.arguments, context, begin, end)
    if context.bad_data:
        context.bad_data = False
        atomic_replace(&job.first_bad, -1, index)
    if job.next_listening and <char*>context.values == job.lane_memory + PROGRESS_BYTES:
        listen(job)


cdef inline void listen(Job* job) noexcept nogil:
    """Lets the main thread run its signal handlers. What one raises is left pending, and ends the run."""
    if seconds() > job.next_listening:
        with gil:
            atomic_write(&job.cancelled, PyErr_CheckSignals() < 0)
        job.next_listening = seconds() + LISTENING_MILLISECONDS * 1e-3


cdef Size work_through(Job* job, Size index, int lane, bint from_front, Size task, Context* context) noexcept nogil:
    """Run `task` and whatever more can be claimed of the lane's share, and return how many tasks that was."""
    cdef Size done = 0
    while task >= 0:
        run_task(job, index, task, context)
        done += 1
        task = claim(job, index, lane, from_front)
    return done


cdef inline int64_t finished_by_all(const Job* job) noexcept nogil:
    cdef int64_t total = 0
    cdef int lane
    for lane in range(job.lanes):
        total += atomic_read(&progress_of(job, lane).finished)
    return total


cdef void run_lane(void* argument, int lane) noexcept nogil:
    """Each lane works through its own share from the front, and then through the others' from the back.

    Lanes wait for tasks to finish, not for each other, so a worker that is late or absent holds nobody up.
    """
    cdef Job* job = <Job*>argument
    cdef Progress* progress = progress_of(job, lane)
    cdef const Launch* launch
    cdef int64_t finished = 0, goal = 0
    cdef Size first = claim(job, 0, lane, True)
    cdef Size index, task, stolen
    cdef int turn, other, spins
    cdef Context context
    context.slots, context.bad_data = job.slots, False
    context.values = <float*>(<char*>progress + PROGRESS_BYTES)
    context.scratch = <char*>(context.values + PROGRAM_VALUES * BLOCK_FLOATS)
    for index in range(job.launch_count):
        launch, context.staged = job.launches + index, -1
        if is_shared(job, index):
            finished += work_through(job, index, lane, True, first, &context)
        elif lane == 0:
            for task in range(launch.tasks):
                run_task(job, index, task, &context)
            finished += launch.tasks
        first = claim(job, index + 1, lane, True)  # now, while the line is ours to write anyway
        atomic_publish(&progress.finished, finished)
        for turn in range(1, job.lanes):
            other = (lane + turn) % job.lanes
            if stolen := work_through(job, index, other, False, claim(job, index, other, False), &context):
                finished += stolen
                atomic_publish(&progress.finished, finished)
        goal, spins = goal + launch.tasks, 0
        while finished_by_all(job) < goal:
            be_patient(&spins)
        if job.finish_times and lane == 0:
            job.finish_times[index + 1] = seconds()


cdef char* address_of(array, Size least_bytes) except? NULL:
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, PyBUF_C_CONTIGUOUS)
    cdef char* address = <char*>buffer.buf
    cdef Size size = buffer.len
    PyBuffer_Release(&buffer)
    if size < least_bytes:
        raise ValueError(f"a buffer of {size} bytes was given for a slot of {least_bytes}")
    return address


cdef int raise_pending() except -1:
    return -1


cdef long main_thread = threading.main_thread().ident


def _become_main_thread():
    global main_thread
    main_thread = PyThread_get_thread_ident()


os.register_at_fork(after_in_child=_become_main_thread)


def clock():
    """The clock of `finish_times`."""
    return seconds()


cdef class Runner:
    """Launches, each (kernel address, argument bytes, first unit, units, tasks) or None, over slots of `slot_bytes`.

    Slot 0 is the address zero, for constants. The first buffer of a run is slot 1, and starts with
    `lane_bytes` for each thread. With other callers at work, no more threads than `cores` run in all.
    """

    cdef Launch* launches
    cdef Size launch_count, lane_bytes
    cdef int threads, cores
    cdef list arguments, slot_bytes

    def __cinit__(self, list launches, list slot_bytes, Size lane_bytes, int threads, int cores):
        cdef Size index
        self.launch_count, self.slot_bytes, self.lane_bytes = len(launches), slot_bytes, lane_bytes
        self.arguments = [launch[1] for launch in launches if launch]
        shared = any([launch[4] > 1 for launch in launches if launch])
        self.threads = min(threads, <int>MOST_THREADS) if shared else 1
        self.cores = max(cores, threads)
        self.launches = <Launch*>PyMem_Calloc(self.launch_count, sizeof(Launch))
        if not self.launches:
            raise MemoryError
        for index, launch in enumerate(launches):
            if launch:
                kernel, arguments, first, units, tasks = launch
                tasks = max(1, min(tasks, units, MOST_TASKS))
                self.launches[index] = Launch(<Kernel><size_t>kernel, <const char*>arguments, first, units, tasks)

    def __dealloc__(self):
        PyMem_Free(self.launches)

    def run(self, tuple buffers, Size begin, Size end, finish_times=None):
        """Run a range of the launches, and return the index of the first that met bad data, or -1.

        `finish_times`, if given, is a float64 array that gets the end of each launch, after the first one's start.
        """
        cdef double* times = NULL
        cdef Size slot
        if not 0 <= begin <= end <= self.launch_count:
            raise IndexError(f"there are no launches {begin} to {end}")
        if finish_times is not None:
            times = <double*>address_of(finish_times, (self.launch_count + 1) * sizeof(double)) + begin
        cdef char** slots = <char**>PyMem_Calloc(len(self.slot_bytes) + 1, sizeof(char*))
        if not slots:
            raise MemoryError
        try:
            for slot in range(len(self.slot_bytes)):
                slots[slot + 1] = address_of(buffers[slot], self.slot_bytes[slot])
            return self.run_on(slots, begin, end, times)
        finally:
            PyMem_Free(slots)

    cdef Size run_on(self, char** slots, Size begin, Size end, double* finish_times) except -2:
        cdef Worker* crew[MOST_THREADS]
        cdef Job job
        cdef int lane
        job.launches, job.launch_count, job.lane_bytes = self.launches + begin, end - begin, self.lane_bytes
        job.finish_times, job.first_bad, job.cancelled, job.next_listening = finish_times, -1, False, 0
        job.slots, job.lane_memory = slots, slots[1]
        if PyThread_get_thread_ident() == main_thread:
            job.next_listening = seconds() + LISTENING_MILLISECONDS * 1e-3
        start_workers(self.threads - 1)
        with nogil:
            job.lanes = 1 + hire(crew, self.threads - 1, self.cores)
            for lane in range(job.lanes):
                progress_of(&job, lane)[0] = Progress(0, 0)
            work_together(crew, job.lanes - 1, run_lane, &job)
        if job.cancelled:
            raise_pending()
        return -1 if job.first_bad < 0 else begin + job.first_bad


include "shortcut.pxi"
