/* Writes small ONNX files from a description, so that tests need no Python and no binary files.
 *
 * Statements are separated by semicolons and words by spaces:
 *
 *   opset 13; in x f32[1,H:5]; const w f32[2]=1,2; Mul x,w y; out y
 *
 * A tensor is TYPE[SIZES], then =ELEMENTS or else a fixed pattern, which /N divides. `H:5` is the
 * dynamic axis H, which is 5 in a run. A constant may end in how it is stored: `typed`, `unpacked`,
 * or `external=LOCATION,OFFSET,LENGTH`.
 *
 * A node is OP INPUTS OUTPUTS and then attributes: i=1, f=1.5, s=word, ints=[1,2], floats=[1.5,2],
 * strings=[Relu,Tanh], or a tensor. Its op may begin with DOMAIN:, the word #NAME names it, and _
 * is an empty name.
 *
 * `graph ATTRIBUTE INPUTS OUTPUTS; ...; end` gives the node before it a subgraph.
 * `function DOMAIN NAME INPUTS OUTPUTS DEFAULTS...; ...; end` defines a function, in which a=@b
 * refers to an attribute of the call. An input that ends in `shapeless` declares no shape. */
#ifndef GRAFT_TESTS_ONNX_WRITER_H
#define GRAFT_TESTS_ONNX_WRITER_H

#include "harness.h"

/* The model's bytes, which the caller frees. The values of its inputs go to `run`. */
onnx_text writer_model(model_run *run, const char *description);

const onnx_tensor *writer_tensor(onnx_job *job, const char *literal);

/* Adds a length-prefixed field. */
void writer_field(onnx_text *message, unsigned number, const void *bytes, size_t size);

void writer_save(const char *path, const void *bytes, size_t size);
void writer_save_model(model_run *run, const char *path, const char *description);

/* Saves a model and imports it, which must end with that status. */
onnx_import writer_import(const char *description, graft_status expected);
void writer_expect_failure(const char *description, graft_status expected, const char *cause);

/* A Check fixture: an empty working directory for each test, removed afterwards. */
void writer_enter_folder(void);
void writer_leave_folder(void);

#endif
