/* The threading layer: atomic words, and a hint that the caller is spinning. */
#include <stdint.h>

static inline int64_t atomic_read(int64_t *word) { return __atomic_load_n(word, __ATOMIC_SEQ_CST); }
static inline void atomic_write(int64_t *word, int64_t value) { __atomic_store_n(word, value, __ATOMIC_SEQ_CST); }
static inline void atomic_publish(int64_t *word, int64_t value) { __atomic_store_n(word, value, __ATOMIC_RELEASE); }
static inline int64_t atomic_add(int64_t *word, int64_t n) { return __atomic_add_fetch(word, n, __ATOMIC_SEQ_CST); }
static inline int atomic_replace(int64_t *word, int64_t expected, int64_t value) {
    return __atomic_compare_exchange_n(word, &expected, value, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static inline void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
