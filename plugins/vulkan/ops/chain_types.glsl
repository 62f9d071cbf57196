/* What a shader that ends in a chain puts after PUSH_HEADER: chain_args of chain.h. */
#define CHAIN_PUSH                                                                                 \
    uvec4 chain_strides[5];                                                                        \
    uint chain_columns
