/* libcudnn.so.9 only forwards to other libraries, and cuDNN aborts the process when it needs one of
 * two that is not there: its graph library, or cuBLASLt. */
#ifndef DNN_PARTS_H
#define DNN_PARTS_H

#include <graft/plugin.h>

/* Loads those two for good, from where cuDNN would. It must precede every call into `library`. */
graft_status dnn_load_parts(void *library, graft_reason *reason);

#endif
