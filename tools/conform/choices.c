/* Dice, recorded choices, and choices within the limits of a row. */
#include "builder.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { VECTOR_LENGTH = 8, MAX_OPTIONS = 64, MAX_BATCH = 3 };

int64_t roll(builder *b, int64_t low, int64_t high) {
    return random_between(&b->random, low, high > low ? high : low);
}

bool odds(builder *b, int percent) {
    return roll(b, 0, 99) < percent;
}

int64_t roll_size(builder *b, int64_t low, int64_t high) {
    double ratio = (double)(high + 1) / (double)low;
    int64_t size = (int64_t)((double)low * pow(ratio, random_uniform(&b->random, 0, 1)));
    int64_t unit = VECTOR_LENGTH << roll(b, 0, 2);
    int64_t near = (size + unit / 2) / unit * unit + (odds(b, 25) ? roll(b, -1, 1) : 0);
    if (odds(b, 60) && near >= low && near <= high && near >= VECTOR_LENGTH - 1)
        return near;
    return size < low ? low : size;
}

int64_t element_budget(const builder *b) {
    static const int64_t budgets[] = {24, 2000, 24000, 300000};
    return budgets[b->recipe->size];
}

static void record(recipe *plan, choice made) {
    if (plan->choice_count < MAX_CHOICES)
        plan->choices[plan->choice_count++] = made;
}

void recipe_set(recipe *plan, const char *name, int index, int64_t simplest, int64_t value) {
    record(plan, (choice){name, SUBJECT_SCOPE, index, value, simplest});
}

int64_t decide(builder *b, const char *name, int index, int64_t simplest, int64_t proposal) {
    recipe *plan = b->recipe;
    for (int i = 0; i < plan->choice_count; i++) {
        const choice *made = &plan->choices[i];
        if (made->scope == b->scope && made->index == index && strcmp(made->name, name) == 0)
            return made->value;
    }
    if (plan->frozen)
        return simplest;
    record(plan, (choice){name, b->scope, index, proposal, simplest});
    return proposal;
}

int64_t pick(builder *b, const char *name, int index, int64_t low, int64_t high) {
    int64_t value = decide(b, name, index, low, roll(b, low, high));
    return value < low || value > high ? low : value;
}

bool flag(builder *b, const char *name, int index, int percent) {
    return decide(b, name, index, false, odds(b, percent));
}

int64_t within_row(const builder *b, const char *name, int64_t wanted) {
    const char *term = term_find(b->row->terms, name);
    return term ? (int64_t)term_nearest(term, (double)wanted) : wanted;
}

int64_t choose_attribute(builder *b, const char *name, int index, int64_t usual, int64_t proposal) {
    bool listed = term_find(b->row->terms, name) != NULL;
    return decide(b, name, index, usual, listed ? within_row(b, name, proposal) : usual);
}

bool add_switch(builder *b, node_spec *node, const char *name, bool usual) {
    bool value = choose_attribute(b, name, 0, usual, odds(b, 40) != usual);
    if (value != usual)
        node_attr(node, name, "%s", value ? "true" : "false");
    return value;
}

void add_number(builder *b, node_spec *node, const char *name, double proposal) {
    const char *term = term_find(b->row->terms, name);
    if (term && flag(b, name, 0, 60))
        node_attr(node, name, "%.9g", term_nearest(term, proposal));
}

void add_integer(builder *b, node_spec *node, const char *name, int64_t simplest,
                 int64_t proposal) {
    node_attr(node, name, "%" PRId64, choose_attribute(b, name, 0, simplest, proposal));
}

int add_axis(builder *b, node_spec *node, int rank, int likely) {
    int64_t proposal = odds(b, 40) && likely < rank ? likely : roll(b, 0, rank - 1);
    int64_t axis = choose_attribute(b, "axis", 0, 0, proposal);
    axis = axis >= 0 && axis < rank ? axis : 0;
    node_attr(node, "axis", "%" PRId64, axis);
    return (int)axis;
}

/* No case could have such a value, so it would pass unchecked. `known` ends in NULL. */
static void note_unknown_value(builder *b, const char *name, const char *const *known) {
    const char *term = is_subject(b) ? term_find(b->row->terms, name) : NULL;
    const char *cursor = term ? term + term_name_length(term) : "";
    for (char value[NAME_BYTES]; term_next_value(&cursor, value);) {
        const char *const *word = known;
        while (*word && strcmp(*word, value) != 0)
            word++;
        if (!*word)
            snprintf(b->unknown_value, sizeof b->unknown_value, "%s=%s", name, value);
    }
}

int add_word(builder *b, node_spec *node, const char *name, const char *const *words) {
    const char *term = term_find(b->row->terms, name);
    note_unknown_value(b, name, words);
    int admitted[MAX_OPTIONS] = {0};
    int count = 0;
    for (int i = 0; term && words[i]; i++)
        if (term_admits_word(term, words[i]))
            admitted[count++] = i;
    int index = (int)decide(b, name, 0, 0, admitted[roll(b, 0, count - 1)]);
    if (index)
        node_attr(node, name, "\"%s\"", words[index]);
    return index;
}

graft_dtype choose_dtype(builder *b, uint32_t dtypes, size_t period) {
    graft_dtype admitted[GRAFT_LAST_DTYPE] = {GRAFT_F32};
    size_t count = 0;
    for (graft_dtype dtype = GRAFT_F32; dtype <= GRAFT_LAST_DTYPE; dtype++)
        if (dtypes & b->row->dtypes & GRAFT_BIT(dtype))
            admitted[count++] = dtype;
    graft_dtype proposal = admitted[count ? b->recipe->ordinal / period % count : 0];
    /* Beyond the edge cases, most time goes to the type with the most tuned paths. */
    if (b->recipe->size != SIZE_EDGE && odds(b, 50))
        proposal = admitted[0];
    return (graft_dtype)decide(b, "dtype", 0, GRAFT_F32, proposal);
}

const function_spec *add_function(builder *b, node_spec *node, int x,
                                  const function_spec *functions, size_t count) {
    const char *term = term_find(b->row->terms, "function");
    uint32_t dtypes = x == NO_VALUE ? b->row->dtypes : GRAFT_BIT(dtype_of(b, x));
    const char *names[MAX_OPTIONS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        names[i] = functions[i].name;
    note_unknown_value(b, "function", names);
    size_t admitted[MAX_OPTIONS];
    size_t found = 0;
    for (size_t i = 0; term && i < count; i++)
        if (term_admits_word(term, functions[i].name) && (functions[i].dtypes & dtypes) &&
            (x == NO_VALUE || functions[i].in_runs))
            admitted[found++] = i;
    if (!found)
        return NULL;
    /* Next to another node, the first functions are by far the most common. */
    size_t turn = x == NO_VALUE ? b->recipe->ordinal % found
                                : (size_t)roll(b, 0, roll(b, 0, (int64_t)found - 1));
    const function_spec *function = &functions[decide(b, "function", 0, 0, admitted[turn])];
    node_attr(node, "function", "\"%s\"", function->name);
    if (x == NO_VALUE)
        choose_dtype(b, function->dtypes, found);
    return function;
}

int choose_rank(builder *b, int low, int high) {
    static const int likely[] = {4, 2, 4, 3, 4, 1, 4, 5, 3, 4, 2, 0, 4, 6, 4, 3, 5, 4, 7, 8, 4};
    size_t start = (size_t)roll(b, 0, COUNT_OF(likely) - 1);
    int proposal = low;
    for (size_t i = COUNT_OF(likely); i > 0; i--) {
        int rank = likely[(start + i) % COUNT_OF(likely)];
        bool in_row = !b->row->ranks || (b->row->ranks & GRAFT_BIT(rank));
        if (rank >= low && rank <= high && in_row && within_row(b, "rank", rank) == rank)
            proposal = rank;
    }
    int rank = (int)decide(b, "rank", 0, low, proposal);
    return rank >= low && rank <= high ? rank : low;
}

extent choose_shape(builder *b, int rank) {
    extent shape = {rank, {0}};
    bool small = b->recipe->size <= SIZE_SMALL;
    bool empty = small && term_find(b->row->terms, "empty") && odds(b, 10);
    int64_t empty_axis = empty ? roll(b, 0, rank - 1) : -1;
    int64_t budget = element_budget(b);
    for (int axis = 0; axis < rank; axis++) {
        int left = rank - axis;
        double fair = pow((double)budget, 1.0 / left);
        int64_t high = (int64_t)fmin((double)budget, fair * fair);
        int64_t size = roll_size(b, left == 1 && !small ? (high + 1) / 2 : 1, high);
        if (axis == 0 && rank >= 3)
            size = odds(b, 50) ? 1 : roll(b, 1, MAX_BATCH);
        budget = budget > size ? budget / size : 1;
        if (axis < 2)
            size = within_row(b, axis ? "in_channels" : "batch", size);
        shape.size[axis] = decide(b, "size", axis, 1, axis == empty_axis ? 0 : size);
    }
    return shape;
}
