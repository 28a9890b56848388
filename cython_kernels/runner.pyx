"""Runs a list of launches on the thread pool, in one call without the GIL."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Calloc, PyMem_Free

from graphdsl.cython_kernels.arguments cimport BLOCK_FLOATS, PROGRAM_VALUES, Context, Kernel, Size

include "pool.pxi"

cdef enum:
    MOST_TASKS = 0xffff
    CURSOR_BYTES = 128

# The part of each lane's memory that is not the kernels' scratch.
LANE_OVERHEAD = CURSOR_BYTES + PROGRAM_VALUES * BLOCK_FLOATS * sizeof(float)

# A kernel's range of units, cut into tasks. Each lane starts with an equal share of them.
cdef struct Launch:
    Kernel kernel
    const void* arguments
    Size units
    Size tasks

cdef struct Job:
    const Launch* launches
    Size launch_count
    char** slots
    char* lane_memory
    Size lane_bytes
    int lanes
    double* finish_times
    char apart[128]
    int64_t finished_tasks
    char also_apart[128]


cdef inline int64_t* cursor_of(Job* job, int lane) noexcept nogil:
    return <int64_t*>(job.lane_memory + lane * job.lane_bytes)


cdef Size claim(Job* job, Size index, int lane, bint from_front) noexcept nogil:
    """A task of launch `index` from this lane's share, or -1.

    A cursor holds (launch + 1, front, back) in one word, so the first claim of a launch can also reset it.
    """
    cdef int64_t* cursor = cursor_of(job, lane)
    cdef Size tasks = job.launches[index].tasks
    cdef int64_t seen, front, back
    while True:
        seen = atomic_read(cursor)
        if seen >> 32 <= index:
            front, back = tasks * lane // job.lanes, tasks * (lane + 1) // job.lanes
        else:
            front, back = seen >> 16 & MOST_TASKS, seen & MOST_TASKS
        if seen >> 32 > index + 1 or front == back:
            return -1
        if atomic_replace(cursor, seen, (index + 1) << 32 | (front + from_front) << 16 | (back - (not from_front))):
            return front if from_front else back - 1


cdef void share_launch(Job* job, Size index, int lane, Context* context) noexcept nogil:
    """Work through this lane's share from the front, and then through the others' from the back."""
    cdef const Launch* launch = job.launches + index
    cdef Size task, done, begin, end
    cdef int turn
    for turn in range(job.lanes):
        done = 0
        while (task := claim(job, index, (lane + turn) % job.lanes, turn == 0)) >= 0:
            begin, end = launch.units * task // launch.tasks, launch.units * (task + 1) // launch.tasks
            launch.kernel(launch.arguments, context, begin, end)
            done += 1
        if done:
            atomic_add(&job.finished_tasks, done)


cdef void run_lane(void* argument, int lane) noexcept nogil:
    """Lanes wait for tasks to finish, not for each other, so a late or absent worker holds nobody up."""
    cdef Job* job = <Job*>argument
    cdef const Launch* launch
    cdef int64_t goal = 0
    cdef Size index
    cdef Context context
    context.slots = job.slots
    context.values = <float*>(<char*>cursor_of(job, lane) + CURSOR_BYTES)
    context.scratch = <char*>(context.values + PROGRAM_VALUES * BLOCK_FLOATS)
    for index in range(job.launch_count):
        launch = job.launches + index
        context.staged = -1
        goal += launch.tasks
        if launch.tasks > 1 and job.lanes > 1:
            share_launch(job, index, lane, &context)
        elif lane == 0:
            launch.kernel(launch.arguments, &context, 0, launch.units)
            atomic_add(&job.finished_tasks, launch.tasks)
        wait_until(&job.finished_tasks, goal)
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


cdef class Runner:
    """Launches, each (kernel address, argument bytes, units, tasks), over slots of at least `slot_bytes`.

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
        self.arguments = [launch[1] for launch in launches]
        self.threads = min(threads, <int>MOST_THREADS) if any([launch[3] > 1 for launch in launches]) else 1
        self.cores = max(cores, threads)
        self.launches = <Launch*>PyMem_Calloc(self.launch_count, sizeof(Launch))
        if not self.launches:
            raise MemoryError
        for index, (kernel, arguments, units, tasks) in enumerate(launches):
            tasks = max(1, min(tasks, units, MOST_TASKS))
            self.launches[index] = Launch(<Kernel><size_t>kernel, <const char*>arguments, units, tasks)

    def __dealloc__(self):
        PyMem_Free(self.launches)

    def run(self, tuple buffers, finish_times=None):
        """`finish_times`, if given, is a float64 array that gets the start and the end of each launch."""
        cdef Worker* crew[MOST_THREADS]
        cdef Job job
        cdef Size slot
        cdef int lane
        job.launches, job.launch_count, job.lane_bytes = self.launches, self.launch_count, self.lane_bytes
        job.finished_tasks, job.finish_times = 0, NULL
        if finish_times is not None:
            job.finish_times = <double*>address_of(finish_times, (self.launch_count + 1) * sizeof(double))
            job.finish_times[0] = seconds()
        job.slots = <char**>PyMem_Calloc(len(self.slot_bytes) + 1, sizeof(char*))
        if not job.slots:
            raise MemoryError
        try:
            for slot in range(len(self.slot_bytes)):
                job.slots[slot + 1] = address_of(buffers[slot], self.slot_bytes[slot])
            job.lane_memory = job.slots[1]
            start_workers(self.threads - 1)
            with nogil:
                job.lanes = 1 + hire(crew, self.threads - 1, self.cores)
                for lane in range(job.lanes):
                    cursor_of(&job, lane)[0] = 0
                work_together(crew, job.lanes - 1, run_lane, &job)
        finally:
            PyMem_Free(job.slots)
