#include <stdio.h>
#include <stdlib.h>

#include "bindings/plugin.h"

// The arguments are yours to free, and the caller frees what you return. A string has a length, and
// no NUL at its end.
bool exports_plugin_greet(plugin_string_t *name, plugin_string_t *greeting, plugin_string_t *error) {
    if (name->len == 0) {
        plugin_string_dup(error, "the name is empty");
        return false;
    }
    size_t size = name->len + sizeof "Hello, !";
    greeting->ptr = malloc(size);
    greeting->len = snprintf((char *)greeting->ptr, size, "Hello, %.*s!", (int)name->len, name->ptr);
    plugin_string_free(name);
    return true;
}
