/* Prometheus's text format. A label's value may hold any bytes. */
#pragma once

#include "common/base/buffer.h"

/* A family is a counter if its name ends in _total, and a gauge otherwise. */
void exposition_family(struct buffer *out, const char *name, const char *help);
void exposition_histogram(struct buffer *out, const char *name, const char *help);

/* `labels` alternates names and values, and ends with NULL. */
#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })
void exposition_sample(struct buffer *out, const char *name, const char *const *labels,
		       double value);

/* A family with one sample and no labels. */
void exposition_single(struct buffer *out, const char *name, const char *help, double value);
