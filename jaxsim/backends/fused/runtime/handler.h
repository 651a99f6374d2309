/* The entry point that XLA calls, through the C API of its foreign function interface. */
#ifdef __cplusplus
extern "C"
#endif
XLA_FFI_Error *handler(XLA_FFI_CallFrame *frame) {
  if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata *metadata = ((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata;
    const XLA_FFI_Api_Version version = {XLA_FFI_Api_Version_STRUCT_SIZE, NULL, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
    metadata->api_version = version;
    metadata->traits = 0;
    return NULL;
  }
  const int64_t *sizes = (const int64_t *)((XLA_FFI_Array *)frame->attrs.attrs[0])->data;
  const XLA_FFI_Buffer *result = (XLA_FFI_Buffer *)frame->rets.rets[0];
  job_t job = {result->dims[result->rank - 1], sizes[0], sizes[1], sizes[2]};
  for (int64_t i = 0, operands = frame->args.size; i < BUFFERS; i++) {
    const XLA_FFI_Buffer *buffer = (XLA_FFI_Buffer *)(i < operands ? frame->args.args[i] : frame->rets.rets[i - operands]);
    job.buffers[i] = buffer->data;
    job.is_shared[i] = buffer->dims[buffer->rank - 1] == 1;
  }
  const char *failure = launch(&job, frame);
  if (!failure) return NULL;
  XLA_FFI_Error_Create_Args error = {XLA_FFI_Error_Create_Args_STRUCT_SIZE, NULL, failure, XLA_FFI_Error_Code_INTERNAL};
  return frame->api->XLA_FFI_Error_Create(&error);
}
