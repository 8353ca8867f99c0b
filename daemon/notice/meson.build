daemon_sources += files('explain_budget.c', 'explainer.c', 'notice.c', 'signs.c', 'suspicions.c')
