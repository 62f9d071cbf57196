/* The invocations of a group in teams, each of which makes one result. Members are SPREAD apart,
 * and TEAM is a power of two. The includer defines those, State, and merge(State, State). It needs
 * no subgroups, whose size differs between devices. */
shared State team_states[gl_WorkGroupSize.x];

uint team_member() {
    return gl_LocalInvocationID.x / SPREAD % TEAM;
}

/* The team's number in the dispatch. */
uint team_number() {
    return GLOBAL_ID.x / (SPREAD * TEAM) * SPREAD + GLOBAL_ID.x % SPREAD;
}

/* Gives the first member the whole team's state. Every invocation must call it. */
State team_merge(State own) {
    uint member = team_member();
    for (uint step = TEAM / 2; step > 0; step /= 2) {
        if (member / step == 1)
            team_states[gl_LocalInvocationID.x] = own;
        barrier();
        if (member < step)
            own = merge(own, team_states[gl_LocalInvocationID.x + step * SPREAD]);
    }
    return own;
}

/* Gives every member the first one's state. */
State team_share(State own) {
    if (TEAM == 1)
        return own;
    if (team_member() == 0)
        team_states[gl_LocalInvocationID.x] = own;
    barrier();
    return team_states[gl_LocalInvocationID.x - team_member() * SPREAD];
}
