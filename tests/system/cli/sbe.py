"""Small SBE schemas, and the headers of messages that are packed by hand."""

import struct


def schema_text(body, types="", counts=""):
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<sbe:messageSchema xmlns:sbe="http://fixprotocol.io/2016/sbe" id="7" version="1"><types>
<composite name="messageHeader"><type name="blockLength" primitiveType="uint16"/>
  <type name="templateId" primitiveType="uint16"/><type name="schemaId" primitiveType="uint16"/>
  <type name="version" primitiveType="uint16"/>{counts}</composite>
<composite name="groupSizeEncoding"><type name="blockLength" primitiveType="uint8"/>
  <type name="numInGroup" primitiveType="uint32"/>{counts}</composite>
<composite name="text"><type name="length" primitiveType="uint8"/>
  <type name="varData" primitiveType="uint8" length="0" characterEncoding="UTF-8"/></composite>
{types}
</types><sbe:message name="Order" id="1">
{body}
</sbe:message></sbe:messageSchema>
"""


def header(length, template=1, schema=7, version=1):
    return struct.pack("<4H", length, template, schema, version)


def group(length, count):
    return struct.pack("<BI", length, count)
