/* Words and JSON for the parts of a report, shared by explain, verify and bench. */
#ifndef GRAFT_TOOLS_DESCRIBE_H
#define GRAFT_TOOLS_DESCRIBE_H

#include "session.h"

/* True for the first node of a step, which carries the step's figures. */
bool starts_step(const graft_report *report, size_t index);

/* The node's backend, or "core" for a copy. */
const char *runner_of(const graft_node_info *node);

typedef struct short_text {
    char text[512];
} short_text;

/* The step that starts at `index`: its ops, as "conv+relu". */
short_text describe_step_ops(const graft_report *report, size_t index);

/* Its first output, as "f32 [1,3,8,8] channels last". */
short_text describe_output(const graft_node_info *node);

/* An executor's port, as "f32 [1,3,8,8]". */
short_text describe_port(const graft_port *port);

/* As "1.5 MB". */
short_text describe_bytes(size_t bytes);

/* The model's name, and the type and shape of each input and output. */
void print_ports(const session *active);

/* Members of a JSON object, each after a comma. */
void json_text(const char *key, const char *value);
void json_number(const char *key, double value);
void json_flag(const char *key, bool value);
void json_memory(const graft_memory_info *memory);

/* Opens an object on a line of its own in an array, with its "name"; and opens a whole document. */
void json_open_item(size_t index, const char *name);
void json_open_document(const session *active);

/* Leaves the node's object open. */
void json_open_node(size_t index, const graft_node_info *node);

#endif
