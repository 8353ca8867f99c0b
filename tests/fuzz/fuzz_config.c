/* Any bytes, as tracedd.conf and as a session's file. */
#include "common/base/wire.h"
#include "common/control/session_options.h"
#include "daemon/config/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct error err = { 0 };
	_cleanup_(config_freep) struct config *config = NULL;
	if (config_load(NULL, &config, &err) < 0 ||
	    config_parse_daemon(config, "tracedd.conf", bytes, size, &err) < 0)
		assert(*err.text);

	_cleanup_message_ Tracedd__SessionSpec *spec = NULL;
	_cleanup_buffer_ struct buffer options = { 0 };
	if (config_parse_session("a", "a.conf", bytes, size, &spec, &err) >= 0 && spec)
		session_spec_describe(spec, &options);
	return 0;
}
