/* Recognizes the files that people give to tracectl by mistake. */
#pragma once

#include "common/base/macros.h"

/* What the file is and what to do with it, as a sentence; NULL if it is none of those. */
const char *file_kind_advice(int fd);
