#include "module.h"

static PyMethodDef *const tables[] = {
    lgn_py_driver_functions,      lgn_py_dtype_functions,  lgn_py_follower_functions,
    lgn_py_listing_functions,     lgn_py_schema_functions, lgn_py_stream_functions,
    lgn_py_publication_functions, lgn_py_pair_functions,
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "longeron._native",
                                        .m_size = -1};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = PyModule_Create(&definition);
    int rc = module ? PyModule_AddStringConstant(module, "version", lgn_version()) : -1;
    for (size_t i = 0; rc == 0 && i < sizeof tables / sizeof *tables; i++)
        rc = PyModule_AddFunctions(module, tables[i]);
    if (rc < 0)
        Py_CLEAR(module);
    return module;
}
