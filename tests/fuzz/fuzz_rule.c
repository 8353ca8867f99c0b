/* Trigger rules, which members send, and the names and paths of scopes. */
#include "common/base/text.h"
#include "common/control/cgroup_scope.h"
#include "common/control/rule.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_free_ char *text = strndup((const char *)bytes, size);
	struct rule rule, again;
	struct error err;
	if (text && rule_parse(text, &rule, &err) == 0) {
		int r = rule_parse(rule.text, &again, &err);
		assert(r == 0 && text_equal(again.subject, rule.subject));
		assert(rule.scope[0] != '/' || cgroup_scope_is(rule.scope, rule.scope));
	}
	return 0;
}
