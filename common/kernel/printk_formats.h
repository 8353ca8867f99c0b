/* The kernel's constant strings by address, from tracefs's printk_formats. */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/macros.h"

struct printk_formats;

/* Skips broken lines. NULL when memory is out. */
struct printk_formats *printk_formats_parse(const char *text);
void printk_formats_free(struct printk_formats *strings);
DEFINE_CLEANUP(struct printk_formats *, printk_formats_free);

/* These accept a NULL table. */
size_t printk_formats_size_bytes(const struct printk_formats *strings);
const char *printk_formats_find(const struct printk_formats *strings, uint64_t address);
