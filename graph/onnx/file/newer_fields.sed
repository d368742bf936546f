# Gives onnx.proto the fields of functions that came after ONNX 1.12, whether or not it has them.
/^ *optional string overload = /d
/^ *repeated AttributeProto attribute_proto = /d
/^message NodeProto {/a\
  optional string overload = 8;
/^message FunctionProto {/a\
  repeated AttributeProto attribute_proto = 11;\
  optional string overload = 13;
