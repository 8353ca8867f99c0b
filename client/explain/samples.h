/* What the stack samples of a thread say, and the names of frames. */
#pragma once

#include "client/explain/chain.h"

/* Of more, an even choice is looked at. */
#define SAMPLES_MAX 512

struct samples {
	const struct stack_sample *items[SAMPLES_MAX];
	size_t n;
};

/* Those of `thread` that were taken during these steps, which may be another thread's. */
void samples_collect(struct samples *samples, const struct timeline *timeline,
		     const struct thread *thread, const struct step *steps, size_t n_steps);

/* The row that most of them have for a mechanism, or NULL; and how many have that mechanism. */
const struct known_function *samples_count(const struct samples *samples,
					   const struct timeline *timeline,
					   enum mechanism mechanism, size_t *ret_n);

/* The innermost function of the program that most of them are in. Gives a stack that has it, or 0.
 */
uint32_t samples_hottest(const struct samples *samples, struct chain *chain,
			 struct buffer *ret_function, size_t *ret_n);

/* With the names of generated code in its stacks. NULL gives one without stacks. */
struct stack_sample sample_named(struct chain *chain, const struct stack_sample *sample);

/* Appends "leaf\ncaller\n...". Names hold no control character. */
void stack_put_names(struct chain *chain, uint32_t stack, struct buffer *out);
