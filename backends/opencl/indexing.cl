// Gathers and the search for keys: a work item for each result, or for a vector of them that has one index.

#if defined(GATHER)

typedef VECTOR(ITEM) items;

#if LANES > 1  // only bits move in vectors
#define TAKE(at) *(global const items *)(at)
#define GIVE(value, at) *(global items *)(at) = value
#else
#define TAKE(at) GET(DATA_STORED, at)
#define GIVE(value, at) PUT(Y_STORED, value, at)
#endif

KERNEL void gather(KERNEL_PARAMETERS) {
    const uint element = (uint)get_global_id(0) * LANES;
    if (element >= ELEMENTS) return;
    int offset = 0;
    items value = (item)FILL;
    if (follow(indices_at(element), &offset)) value = TAKE(data_at(element) + offset);
#if REFUSES
    else *bad_data_at() = 1;
#endif
    GIVE(value, y_at(element));
}

#elif defined(SEARCH)

KERNEL void search(KERNEL_PARAMETERS) {
    const uint element = get_global_id(0);
    if (element >= ELEMENTS) return;
    const item lookup = GET(ITEM, lookups_at(element));
    uint last = 0;  // the last key not above the lookup is among `left` keys from here on
    for (uint left = KEYS; left > 1; left -= left / 2)
        if (GET(ITEM, keys_at(last + left / 2)) <= lookup) last += left / 2;
    const bool hit = GET(ITEM, keys_at(last)) == lookup;
    *found_at(element) = hit ? *rows_at(last) : -1;
    *hits_at(element) = hit;
}

#endif
