/* The functions of longeron._native, a table for each file. _native.pyi documents them. */
#pragma once

#include "interpreter.h"

extern PyMethodDef lgn_py_driver_functions[];
extern PyMethodDef lgn_py_dtype_functions[];
extern PyMethodDef lgn_py_follower_functions[];
extern PyMethodDef lgn_py_listing_functions[];
extern PyMethodDef lgn_py_pair_functions[];
extern PyMethodDef lgn_py_schema_functions[];
extern PyMethodDef lgn_py_publication_functions[];
extern PyMethodDef lgn_py_stream_functions[];
