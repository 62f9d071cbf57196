/* Reads UTF-8 a character at a time. */
#ifndef GRAFT_UTF8_H
#define GRAFT_UTF8_H

#include <stddef.h>
#include <stdint.h>

enum { BAD_UTF8 = -1, LAST_CODE_POINT = 0x10ffff };

/* Takes one character from `*text`, or one byte if that starts no valid character. It reads at most
 * `size` bytes, and none past a NUL. */
static inline int32_t utf8_take(const char **text, size_t size) {
    static const int32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*text)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    size_t following = 1 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || following >= size)
        return BAD_UTF8;
    int32_t code = bytes[0] & (0x3f >> following);
    for (size_t i = 1; i <= following; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return BAD_UTF8;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    if (code < smallest[following] || code > LAST_CODE_POINT || (code >= 0xd800 && code < 0xe000))
        return BAD_UTF8;
    *text += following;
    return code;
}

#endif
