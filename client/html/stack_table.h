/* Stacks for the page, with each name and each stack written once. Zero-initialise to start. */
#pragma once

#include "common/base/interner.h"
#include "common/base/json.h"

#define STACK_TABLE_MAX_BYTES (2 * MIB)

struct stack_table {
	struct interner names, stacks; /* a stack is the ids of its names */
	bool is_full, failed;
};

void stack_table_deinit(struct stack_table *table);

/* Takes "leaf\ncaller\n...". Gives a number from 1, or 0 if there is no frame or no room. */
uint32_t stack_table_add(struct stack_table *table, const char *frames);

/* Writes "names" and "stacks" into an object that is open. */
void stack_table_put_json(const struct stack_table *table, struct json *json);
