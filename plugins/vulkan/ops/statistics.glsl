/* Reducing floats by FUNCTION, in one pass and in any order, on four lanes at once.
 *
 *   for               a                        b
 *   moments           the mean                 the sum of squared distances from it
 *   softmax           the largest value        the sum of exp(value - a)
 *   l2                the largest magnitude    the sum of (value / a)^2, which cannot overflow
 *   the others        the result */
struct State {
    vec4 a, b;
    float count;
};

const bool IS_SOFTMAX = FUNCTION == REDUCE_SOFTMAX || FUNCTION == REDUCE_LOG_SOFTMAX;

State empty_state() {
    float a = FUNCTION == REDUCE_MAX || IS_SOFTMAX ? -INFINITY
              : FUNCTION == REDUCE_MIN             ? INFINITY
                                                   : float(FUNCTION == REDUCE_PROD);
    return State(vec4(a), vec4(0), 0);
}

/* Moments are taken about `pivot`, one of the values, so that a large mean costs no digits. */
State state_of(vec4 x, vec4 pivot) {
    precise vec4 distance = x - pivot;
    return FUNCTION == REDUCE_MOMENTS ? State(distance, vec4(0), 1)
                                      : State(FUNCTION == REDUCE_L2 ? abs(x) : x, vec4(1), 1);
}

State merge(State p, State q) {
    State sum = State(p.a + q.a, vec4(0), p.count + q.count);
    if (FUNCTION == REDUCE_PROD)
        sum.a = p.a * q.a;
    if (FUNCTION == REDUCE_MIN)
        sum.a = smaller(p.a, q.a);
    if (FUNCTION == REDUCE_MAX || FUNCTION == REDUCE_L2 || IS_SOFTMAX)
        sum.a = larger(p.a, q.a);
    if (FUNCTION == REDUCE_L2 || IS_SOFTMAX) {
        vec4 low = min(p.a, q.a), ratio = low / sum.a;
        vec4 weight = mix(IS_SOFTMAX ? exp(low - sum.a) : ratio * ratio, vec4(1), equal(p.a, q.a));
        sum.b = mix(p.b * weight + q.b, p.b + q.b * weight, greaterThan(p.a, q.a));
    }
    if (FUNCTION == REDUCE_MOMENTS) { /* by the method of Chan and others */
        float share = q.count / max(sum.count, 1);
        vec4 distance = q.a - p.a;
        sum.a = p.a + distance * share;
        sum.b = p.b + q.b + distance * distance * (p.count * share);
    }
    return sum;
}

/* Leaves the state of all four lanes in each. */
State merge_lanes(State s) {
    s = merge(State(s.a.xyxy, s.b.xyxy, s.count), State(s.a.zwzw, s.b.zwzw, s.count));
    return merge(State(s.a.xxxx, s.b.xxxx, s.count), State(s.a.yyyy, s.b.yyyy, s.count));
}

/* A reduction's result is the first column. Softmax and the norms get what they subtract from a
 * value, in two steps, and then multiply it by. */
mat3x4 results_of(State s, vec4 pivot, float count, float epsilon) {
    if (FUNCTION == REDUCE_MOMENTS)
        return mat3x4(pivot, s.a, inversesqrt(s.b / count + epsilon));
    if (IS_SOFTMAX) {
        vec4 total = mix(vec4(NAN), s.b, is_finite(s.a));
        return mat3x4(s.a, log_of(total), 1 / total);
    }
    vec4 y = FUNCTION == REDUCE_MEAN ? quotient(s.a, vec4(count))
             : FUNCTION == REDUCE_L2 ? s.a * sqrt(s.b)
                                     : s.a;
    return mat3x4(y, y, y);
}
