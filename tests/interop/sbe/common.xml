<?xml version="1.0" encoding="UTF-8"?>
<types>
  <composite name="messageHeader">
    <type name="blockLength" primitiveType="uint16"/>
    <type name="templateId" primitiveType="uint16"/>
    <type name="schemaId" primitiveType="uint16"/>
    <type name="version" primitiveType="uint16"/>
  </composite>
  <composite name="wideHeader">
    <type name="schemaId" primitiveType="uint16"/>
    <type name="version" primitiveType="uint16"/>
    <type name="sequence" primitiveType="uint32"/>
    <type name="templateId" primitiveType="uint16" offset="10"/>
    <type name="blockLength" primitiveType="uint16"/>
  </composite>
  <composite name="groupSizeEncoding">
    <type name="blockLength" primitiveType="uint16"/>
    <type name="numInGroup" primitiveType="uint16"/>
  </composite>
  <composite name="shortCount">
    <type name="blockLength" primitiveType="uint16"/>
    <type name="numInGroup" primitiveType="uint8"/>
  </composite>
  <composite name="paddedCount">
    <type name="blockLength" primitiveType="uint16"/>
    <type name="numInGroup" primitiveType="uint8" offset="7"/>
  </composite>
  <composite name="utf8Text">
    <type name="length" primitiveType="uint32" maxValue="1000000"/>
    <type name="varData" primitiveType="uint8" length="0" characterEncoding="UTF-8"/>
  </composite>
  <composite name="latinText">
    <type name="length" primitiveType="uint8"/>
    <type name="varData" primitiveType="uint8" length="0" characterEncoding="ISO-8859-1"/>
  </composite>
  <composite name="wideText">
    <type name="length" primitiveType="uint16"/>
    <type name="varData" primitiveType="uint8" length="0" characterEncoding="UTF-16"/>
  </composite>
  <composite name="plainText">
    <type name="length" primitiveType="uint8"/>
    <type name="varData" primitiveType="char" length="0"/>
  </composite>
  <composite name="blob">
    <type name="length" primitiveType="uint16"/>
    <type name="varData" primitiveType="uint8" length="0"/>
  </composite>
</types>
