/* The core's own kernel for `pixels` nodes, which serves whatever the list of backends says. */
#ifndef GRAFT_PLAN_CONVERTER_H
#define GRAFT_PLAN_CONVERTER_H

#include "loader/session.h"

extern const graft_plugin graft_converter;
extern const session graft_converter_session;

#endif
