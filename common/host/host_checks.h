/* What this kernel lets this process do. The checks only read, and open what they close at once. */
#pragma once

#include "common/base/error.h"
#include "protos/control.pb-c.h"

/* Free the result with message_free(). Only a lack of memory fails. */
_must_check_ int host_checks(Tracedd__Checks **ret, struct error *err);
