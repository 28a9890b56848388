# The usual call of a plan, with no Python in it. A small network takes less time than Python's checks would.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_IsContiguous

cdef object ndarray
from numpy import ndarray

cdef enum:
    MOST_ENDS = 32

# The order of a run's buffers. The outputs follow the inputs.
cpdef enum Slot:
    LANES_SLOT = 1
    ARENA_SLOT
    FIRST_INPUT_SLOT


cdef char* address_if_dense(array, tuple shape, dtype) except? NULL:
    """NULL for anything but an aligned, row-major ndarray of exactly this kind."""
    cdef Py_buffer buffer
    cdef Size axis
    if type(array) is not ndarray or array.dtype is not dtype:
        return NULL
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
    cdef char* address = <char*>buffer.buf
    if buffer.ndim != len(shape) or <size_t>address % buffer.itemsize or not PyBuffer_IsContiguous(&buffer, c"C"):
        address = NULL
    for axis in range(buffer.ndim if address else 0):
        if buffer.shape[axis] != <Size>shape[axis]:
            address = NULL
    PyBuffer_Release(&buffer)
    return address


cdef class Shortcut:
    """Runs all of a runner's launches, for `inputs` that are each (shape, dtype). `outputs` each make an array.

    `idle` lists the free pairs of scratch memory and arena. `refusals` make the error for each launch's bad data.
    `kept` owns whatever else the launches point to.
    """

    cdef Runner runner
    cdef list inputs, outputs, idle, refusals
    cdef object kept

    def __cinit__(self, Runner runner, list inputs, list outputs, list idle, list refusals, kept):
        self.runner, self.inputs, self.outputs = runner, inputs, outputs
        self.idle, self.refusals, self.kept = idle, refusals, kept

    def attempt(self, tuple arrays):
        """The outputs, or None, before anything has run, if this call needs more care."""
        cdef char* slots[FIRST_INPUT_SLOT + MOST_ENDS]
        cdef Size index, count = len(self.inputs)
        cdef list results = []
        cdef tuple shape
        if len(arrays) != count or count + len(self.outputs) > MOST_ENDS:
            return None
        for index in range(count):
            shape, dtype = <tuple>self.inputs[index]
            slots[FIRST_INPUT_SLOT + index] = address_if_dense(arrays[index], shape, dtype)
            if not slots[FIRST_INPUT_SLOT + index]:
                return None
        try:
            for index in range(len(self.outputs)):
                results.append(self.outputs[index]())
                slots[FIRST_INPUT_SLOT + count + index] = address_of(results[index], 0)
            memory = self.idle.pop()
        except (IndexError, MemoryError):
            return None
        slots[0] = NULL
        slots[<int>LANES_SLOT], slots[<int>ARENA_SLOT] = address_of(memory[0], 0), address_of(memory[1], 0)
        index = self.runner.run_on(slots, 0, self.runner.launch_count, NULL)
        self.idle.append(memory)
        if index >= 0:
            raise self.refusals[index]()
        return results
