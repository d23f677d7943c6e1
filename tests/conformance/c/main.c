#include <stdio.h>

#include "bindings/plugin.h"

void exports_test_conformance_words_reverse(plugin_string_t *text, plugin_string_t *reversed) {
    for (size_t left = 0, right = text->len; left + 1 < right; left++, right--) {
        uint8_t byte = text->ptr[left];
        text->ptr[left] = text->ptr[right - 1];
        text->ptr[right - 1] = byte;
    }
    *reversed = *text;
}

bool exports_plugin_count(uint32_t amount, uint64_t *total, plugin_string_t *error) {
    example_counter_counter_error_t failure;
    printf("counting %u\n", amount);
    if (example_counter_counter_add(amount, total, &failure)) {
        return true;
    }
    example_counter_counter_error_free(&failure);
    plugin_string_dup(error, "the counter said no");
    return false;
}
