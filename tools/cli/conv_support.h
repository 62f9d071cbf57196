/* Reads from a capability table which kinds of convolution a backend takes. */
#ifndef GRAFT_TOOLS_CONV_SUPPORT_H
#define GRAFT_TOOLS_CONV_SUPPORT_H

#include <graft/graft.h>

/* A kind is a set of these; 0 is the plain convolution. */
enum { CONV_GROUPS = 1, CONV_DILATION = 2, CONV_TRANSPOSED = 4, CONV_KINDS = 8 };

typedef struct conv_support {
    char text[64]; /* as "f32 1-3D, f16 2D*", where '*' marks further limits; or "-" */
} conv_support;

conv_support conv_support_of(const graft_plugin_info *plugin, unsigned kind);

#endif
