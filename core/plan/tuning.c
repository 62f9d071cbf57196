#include "plan/tuning.h"

#include "base/map.h"
#include "loader/terms.h"

#include <inttypes.h>
#include <stdlib.h>

/* The text has these lines, in this order:
 *
 *   graft tuning 1
 *   graph HASH                    of the program and the options that bear on its speed
 *   backend NAME VERSION: DEVICE  for each backend of the order
 *   reject NAME REASON            any number
 *   nodes START NAME REASON       any number; NAME is * where the order stays as it is
 *   check HASH                    of the lines before it */
#define SIGNATURE "graft tuning 1"
#define ANY_BACKEND "*"

typedef struct line {
    char text[640];
} line;

static candidate *candidate_at(const backend_order *order, size_t index) {
    return order->candidates.items[index];
}

const choice *graft_choice_for(const tuning *tuned, const program *bound, const node *each) {
    size_t low = 0, high = each->index == NONE ? 0 : tuned->choice_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (bound->previous || tuned->choices[middle].start <= each->tuned_position)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &tuned->choices[low - 1] : NULL;
}

static bool same_backends(const backend_order *a, const backend_order *b) {
    bool same = a->candidates.count == b->candidates.count;
    for (size_t i = 0; same && i < a->candidates.count; i++)
        same = candidate_at(a, i)->backend == candidate_at(b, i)->backend;
    return same;
}

bool graft_tuning_reject(const tuning *tuned, backend_order *order, fault *raised) {
    if (tuned->order && !same_backends(tuned->order, order))
        return RAISE(raised, GRAFT_UNSUPPORTED, "the plugins changed meanwhile; try again");
    for (size_t i = 0; tuned->rejections && i < order->candidates.count; i++) {
        candidate *entry = candidate_at(order, i);
        if (!tuned->rejections[i])
            continue;
        if (!graft_candidate_reach(order, entry))
            return false;
        entry->rejected = true;
        entry->status = graft_fail(&entry->why, GRAFT_UNSUPPORTED, NULL, "tuning rejected it: %s",
                                   tuned->rejections[i]);
    }
    return true;
}

/* ---- What a tuning is tied to ---- */

static uint64_t hash_text(uint64_t hash, const char *text) {
    return graft_hash(hash, text, strlen(text) + 1);
}

static uint64_t hash_node(uint64_t hash, const graft_node *each) {
    hash = hash_text(hash_text(hash, each->name), each->op);
    for (size_t i = 0; i < each->input_count + each->output_count; i++) {
        const graft_tensor *tensor = graft_tensor_at(each, i);
        if (tensor)
            hash = graft_hash(hash + tensor->dtype, tensor->shape,
                              (size_t)tensor->rank * sizeof *tensor->shape);
    }
    for (size_t i = 0; i < each->attr_count; i++)
        if (!each->attrs[i].is_default)
            hash = hash_text(hash, graft_attr_text(&each->attrs[i]).text);
    return hash;
}

static uint64_t hash_program(const program *bound) {
    const graft_executor_options *options = bound->options;
    const uint32_t numbers[] = {options->precision, options->threads, options->no_fusion,
                                (uint32_t)bound->graph->node_count};
    uint64_t hash = hash_text(graft_hash(0, numbers, sizeof numbers), options->deny);
    for (size_t i = 0; i < options->binding_count; i++)
        hash = hash_text(hash, options->bindings[i].domain ? options->bindings[i].domain : "");
    for (size_t i = 0; i < bound->schedule.count; i++) {
        const node *each = bound->schedule.items[i];
        if (each->op != &graft_op_pixels) /* so that one tuning serves tensors and frames */
            hash = hash_node(hash, &each->bound);
    }
    return hash_text(hash, graft_version());
}

/* Plugins' words must stay on one line, which ends as a reader will see it. */
static char *tidy(char *text) {
    char *end = text;
    for (char *at = text; *at; at++) {
        if ((unsigned char)*at <= ' ')
            *at = ' ';
        else
            end = at + 1;
    }
    *end = '\0';
    return text;
}

enum { LINES_BEFORE_BACKENDS = 2 };

/* One of the lines that must be the same when the text is read. */
static bool heading(backend_order *order, const program *bound, size_t index, line *made) {
    made->text[0] = '\0';
    if (index < LINES_BEFORE_BACKENDS) {
        if (index)
            graft_append(made->text, sizeof *made, "graph %016" PRIx64, hash_program(bound));
        else
            graft_append(made->text, sizeof *made, SIGNATURE);
        return true;
    }
    candidate *entry = candidate_at(order, index - LINES_BEFORE_BACKENDS);
    if (!graft_candidate_reach(order, entry))
        return false;
    const char *version = entry->plugin ? entry->plugin->version : NULL;
    const char *note = entry->status == GRAFT_OK ? entry->session->answer.note : "unavailable";
    graft_append(made->text, sizeof *made, "backend %.100s %.100s: %.300s", entry->name,
                 version ? version : "", note ? note : "");
    tidy(made->text);
    return true;
}

/* ---- Writing ---- */

typedef struct writer {
    char *end;
    uint64_t hash;
} writer;

static void put(writer *to, line *added) {
    size_t length = strlen(tidy(added->text));
    to->hash = hash_text(to->hash, added->text);
    memcpy(to->end, added->text, length);
    to->end[length] = '\n';
    to->end += length + 1;
    added->text[0] = '\0';
}

char *graft_tuning_write(const tuning *tuned, backend_order *order, const program *bound,
                         region *into) {
    size_t backends = order->candidates.count;
    char *text =
        (char *)NEW(into, line, LINES_BEFORE_BACKENDS + 2 * backends + tuned->choice_count + 1);
    writer to = {text, 0};
    line next;
    for (size_t i = 0; i < LINES_BEFORE_BACKENDS + backends; i++) {
        if (!text || !heading(order, bound, i, &next))
            return NULL;
        put(&to, &next);
    }
    for (size_t i = 0; tuned->rejections && i < backends; i++) {
        if (!tuned->rejections[i])
            continue;
        graft_append(next.text, sizeof next, "reject %s %s", candidate_at(order, i)->name,
                     tuned->rejections[i]);
        put(&to, &next);
    }
    for (const choice *each = tuned->choices; each != tuned->choices + tuned->choice_count;
         each++) {
        graft_append(next.text, sizeof next, "nodes %zu %s %s", each->start,
                     each->backend == NONE ? ANY_BACKEND : candidate_at(order, each->backend)->name,
                     each->reason);
        put(&to, &next);
    }
    graft_append(next.text, sizeof next, "check %016" PRIx64, to.hash);
    put(&to, &next);
    return text;
}

/* ---- Reading ---- */

/* Ends the text at the first of the separators, and moves `rest` past it. */
static char *cut(char **rest, const char *separators) {
    char *first = *rest;
    *rest += strcspn(first, separators);
    if (**rest)
        *(*rest)++ = '\0';
    return first;
}

/* Editors and version control change the ends of lines, so those and a byte order mark are free. */
static bool split_lines(const char *text, region *memory, list *lines) {
    char *rest = graft_region_string(memory, text + (strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3));
    if (!rest)
        return false;
    while (*rest) {
        char *each = tidy(cut(&rest, "\r\n"));
        if (*each && !graft_list_add(lines, memory, each))
            return false;
    }
    return true;
}

static bool is_whole(const list *lines) {
    uint64_t hash = 0;
    for (size_t i = 0; i + 1 < lines->count; i++)
        hash = hash_text(hash, lines->items[i]);
    line last = {""};
    graft_append(last.text, sizeof last, "check %016" PRIx64, hash);
    return lines->count && strcmp(last.text, lines->items[lines->count - 1]) == 0;
}

static size_t find_backend(const backend_order *order, const char *name) {
    for (size_t i = 0; i < order->candidates.count; i++)
        if (strcmp(candidate_at(order, i)->name, name) == 0)
            return i;
    return NONE;
}

static bool compare_headings(backend_order *order, const program *bound, const list *lines,
                             fault *raised) {
    line now;
    for (size_t i = 0; i < LINES_BEFORE_BACKENDS + order->candidates.count; i++) {
        if (!heading(order, bound, i, &now))
            return false;
        const char *then = lines->items[i]; /* the last is the check, which no heading equals */
        if (strcmp(now.text, then) == 0)
            continue;
        if (i == 1)
            return INVALID(raised, "it was made for another graph, other shapes or options, or "
                                   "another version of Graft");
        return INVALID(raised, "it has '%.300s' where '%s' holds now", then, now.text);
    }
    return true;
}

static bool read_lines(backend_order *order, const program *bound, const list *lines, tuning *read,
                       fault *raised) {
    if (!is_whole(lines))
        return INVALID(raised, "it is damaged, or is not what graft_tune wrote");
    choice *choices = NEW(order->memory, choice, lines->count);
    const char **rejections = NEW(order->memory, const char *, order->candidates.count);
    if (!choices || !rejections || !compare_headings(order, bound, lines, raised))
        return false;
    size_t count = 0;
    for (size_t i = LINES_BEFORE_BACKENDS + order->candidates.count; i + 1 < lines->count; i++) {
        char *rest = lines->items[i];
        const char *kind = cut(&rest, " ");
        bool chooses = strcmp(kind, "nodes") == 0;
        size_t start = chooses ? strtoul(cut(&rest, " "), NULL, 10) : 0;
        const char *name = cut(&rest, " ");
        size_t place = find_backend(order, name);
        if (chooses && (place != NONE || strcmp(name, ANY_BACKEND) == 0) &&
            (!count || start > choices[count - 1].start))
            choices[count++] = (choice){start, place, rest};
        else if (strcmp(kind, "reject") == 0 && place != NONE)
            rejections[place] = rest;
        else
            return INVALID(raised, "its line '%.20s %.100s' does not fit these backends", kind,
                           name);
    }
    *read = (tuning){choices, count, rejections, NULL, order};
    return true;
}

bool graft_tuning_read(const char *text, backend_order *order, const program *bound, tuning *read) {
    list lines = {0};
    fault raised = {0};
    if (split_lines(text, order->memory, &lines) && read_lines(order, bound, &lines, read, &raised))
        return true;
    if (!raised.status)
        return false;
    return (read->ignored = graft_region_string(order->memory, raised.error.message));
}
