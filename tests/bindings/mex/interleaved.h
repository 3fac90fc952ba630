/* Included ahead of every file that is built for Octave's interleaved API. Octave 7.3 gives a new
 * complex array half the memory that it needs there, so sonopipe.build uses the separate API. */
#ifndef MOCK_INTERLEAVED_H
#define MOCK_INTERLEAVED_H

#include "mex.h"

static inline mxArray *create_whole(mwSize rank, const mwSize *size, mxClassID class_id,
                                    mxComplexity complexity)
{
    mxArray *made = mxCreateNumericArray(rank, size, class_id, complexity);
    if (complexity == mxCOMPLEX) {
        size_t bytes = 2 * (class_id == mxDOUBLE_CLASS ? sizeof(double) : sizeof(float));
        mxFree(mxGetData(made));
        mxSetData(made, mxCalloc(mxGetNumberOfElements(made), bytes));
    }
    return made;
}

#undef mxCreateUninitNumericArray
#define mxCreateUninitNumericArray create_whole

#endif
