#include "decoder.h"

static const char capsule_name[] = "longeron.decoder";

static void destroy(PyObject *capsule)
{
    lgn_py_decoder_release(PyCapsule_GetPointer(capsule, capsule_name));
}

PyObject *lgn_py_decoder_capsule(struct lgn_py_decoder *decoder)
{
    atomic_init(&decoder->references, 1);
    PyObject *capsule = PyCapsule_New(decoder, capsule_name, destroy);
    if (!capsule)
        decoder->free(decoder);
    return capsule;
}

struct lgn_py_decoder *lgn_py_decoder_retain(PyObject *capsule)
{
    struct lgn_py_decoder *decoder = PyCapsule_GetPointer(capsule, capsule_name);
    if (decoder)
        atomic_fetch_add(&decoder->references, 1);
    return decoder;
}

void lgn_py_decoder_release(struct lgn_py_decoder *decoder)
{
    if (decoder && atomic_fetch_sub(&decoder->references, 1) == 1)
        decoder->free(decoder);
}
