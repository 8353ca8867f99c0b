/* Sizes and durations as people write and read them. */
#pragma once

#include "common/base/error.h"

/* `4096`, `64K`, `64M`, `64MiB`, `1.5G`; all powers of 1024. */
_must_check_ int quantity_parse_size(const char *text, uint64_t *ret_bytes, struct error *err);

/* `50ms`, `1.5s`, `5min`, `2h`, `7d`, `1min 30s`. A bare number is seconds; `m` is refused. */
_must_check_ int quantity_parse_time(const char *text, uint64_t *ret_ns, struct error *err);

struct quantity_text {
	char text[32];
};

/* Use as format_size(n).text: "1.5 MiB", "12.3 ms", "1,234,567". */
struct quantity_text format_size(uint64_t bytes);
struct quantity_text format_time(uint64_t ns);
struct quantity_text format_count(uint64_t n);
