<?xml version="1.0" encoding="UTF-8"?>
<!-- The tests make the earlier versions, by leaving out what has a later sinceVersion. -->
<sbe:messageSchema xmlns:sbe="http://fixprotocol.io/2016/sbe" xmlns:xi="http://www.w3.org/2001/XInclude"
                   package="harbour" id="41" version="2">
  <xi:include href="common.xml"/>
  <types>
    <type name="Code" primitiveType="char" length="6"/>
    <type name="Place" primitiveType="char" length="8" characterEncoding="ISO-8859-1"/>
    <type name="Depths" primitiveType="int16" length="3"/>
    <type name="Weights" primitiveType="double" length="2"/>
    <type name="Crew" primitiveType="uint8" presence="optional" nullValue="0"/>
    <type name="Tide" primitiveType="int32" presence="optional" nullValue="2147483647"/>
    <type name="Wind" primitiveType="float" presence="optional" nullValue="-1"/>
    <type name="Letter" primitiveType="char" presence="optional"/>
    <type name="Port" primitiveType="char" length="5" presence="constant">NLRTM</type>
    <type name="Sector" primitiveType="char" presence="constant">W</type>
    <type name="Datum" primitiveType="int16" presence="constant">-300</type>
    <type name="Ratio" primitiveType="double" presence="constant">0.25</type>
    <type name="Sparse" primitiveType="uint16" presence="optional" nullValue="0"/>
    <type name="Draught" primitiveType="uint16" sinceVersion="1"/>
    <enum name="Way" encodingType="char">
      <validValue name="Moored">0</validValue>
      <validValue name="Inbound">I</validValue>
      <validValue name="Outbound">O</validValue>
      <validValue name="Passing" sinceVersion="2">P</validValue>
    </enum>
    <enum name="Cargo" encodingType="Sparse">
      <validValue name="Grain">1</validValue>
      <validValue name="Timber">513</validValue>
      <validValue name="Wine" sinceVersion="2">40000</validValue>
    </enum>
    <enum name="Trend" encodingType="int8">
      <validValue name="Falling">-1</validValue>
      <validValue name="Rising">1</validValue>
    </enum>
    <set name="Needs" encodingType="uint8">
      <choice name="pilot">0</choice>
      <choice name="tug">3</choice>
      <choice name="crane" sinceVersion="2">7</choice>
    </set>
    <set name="Flags" encodingType="uint64">
      <choice name="low">1</choice>
      <choice name="middle">32</choice>
      <choice name="high">63</choice>
    </set>
    <composite name="Price">
      <type name="mantissa" primitiveType="int64" presence="optional" nullValue="9223372036854775807"/>
      <type name="exponent" primitiveType="int8" presence="constant">-9</type>
    </composite>
    <composite name="Decimal">
      <type name="mantissa" primitiveType="int32"/>
      <type name="exponent" primitiveType="int8"/>
    </composite>
    <composite name="Charge">
      <type name="currency" primitiveType="char" length="3"/>
      <ref name="amount" type="Decimal" offset="4"/>
      <ref name="way" type="Way"/>
      <enum name="payer" encodingType="uint8">
        <validValue name="Owner">0</validValue>
        <validValue name="Agent">1</validValue>
      </enum>
      <set name="terms" encodingType="uint16" offset="12">
        <choice name="prepaid">2</choice>
        <choice name="taxed">9</choice>
      </set>
      <composite name="due">
        <type name="day" primitiveType="uint16"/>
        <type name="trend" primitiveType="int8" presence="constant" valueRef="Trend.Falling"/>
      </composite>
    </composite>
  </types>

  <sbe:message name="Numbers" id="1">
    <field name="i8" id="1" type="int8"/>
    <field name="i16" id="2" type="int16"/>
    <field name="i32" id="3" type="int32"/>
    <field name="i64" id="4" type="int64"/>
    <field name="u8" id="5" type="uint8"/>
    <field name="u16" id="6" type="uint16"/>
    <field name="u32" id="7" type="uint32"/>
    <field name="u64" id="8" type="uint64"/>
    <field name="f32" id="9" type="float"/>
    <field name="f64" id="10" type="double"/>
    <field name="letter" id="11" type="char"/>
    <field name="depths" id="12" type="Depths"/>
    <field name="weights" id="13" type="Weights"/>
  </sbe:message>

  <sbe:message name="Options" id="2">
    <field name="i8" id="1" type="int8" presence="optional"/>
    <field name="i16" id="2" type="int16" presence="optional"/>
    <field name="i32" id="3" type="int32" presence="optional"/>
    <field name="i64" id="4" type="int64" presence="optional"/>
    <field name="u8" id="5" type="uint8" presence="optional"/>
    <field name="u16" id="6" type="uint16" presence="optional"/>
    <field name="u32" id="7" type="uint32" presence="optional"/>
    <field name="u64" id="8" type="uint64" presence="optional"/>
    <field name="f32" id="9" type="float" presence="optional"/>
    <field name="f64" id="10" type="double" presence="optional"/>
    <field name="letter" id="11" type="Letter"/>
    <field name="crew" id="14" type="Crew"/>
    <field name="tide" id="15" type="Tide"/>
    <field name="wind" id="16" type="Wind"/>
    <field name="price" id="17" type="Price"/>
    <field name="rebate" id="18" type="Decimal" presence="optional"/>
  </sbe:message>

  <sbe:message name="Call" id="300" blockLength="64">
    <field name="ship" id="20" type="Code"/>
    <field name="port" id="21" type="Port"/>
    <field name="sector" id="22" type="Sector"/>
    <field name="datum" id="23" type="Datum"/>
    <field name="ratio" id="24" type="Ratio"/>
    <field name="usual" id="25" type="Cargo" presence="constant" valueRef="Cargo.Timber"/>
    <field name="home" id="26" type="Place" offset="8"/>
    <field name="way" id="27" type="Way"/>
    <field name="cargo" id="28" type="Cargo"/>
    <field name="trend" id="29" type="Trend"/>
    <field name="needs" id="30" type="Needs"/>
    <field name="flags" id="31" type="Flags" offset="24"/>
    <field name="charge" id="32" type="Charge"/>
    <field name="berth" id="33" type="uint32" sinceVersion="1"/>
    <field name="draught" id="34" type="Draught"/>
    <data name="master" id="35" type="utf8Text"/>
    <data name="agent" id="36" type="latinText"/>
    <data name="owner" id="37" type="wideText"/>
    <data name="signal" id="38" type="plainText"/>
    <data name="seal" id="39" type="blob" sinceVersion="1"/>
    <data name="remark" id="40" type="utf8Text" sinceVersion="2"/>
  </sbe:message>

  <sbe:message name="Manifest" id="4">
    <field name="voyage" id="50" type="uint32"/>
    <field name="fee" id="51" type="Price" sinceVersion="1"/>
    <field name="onward" id="52" type="Code" sinceVersion="2"/>
    <group name="holds" id="53" dimensionType="shortCount">
      <field name="number" id="54" type="uint8"/>
      <field name="wants" id="55" type="Needs" sinceVersion="1"/>
      <field name="levels" id="56" type="Depths" sinceVersion="2"/>
      <group name="lots" id="57" dimensionType="paddedCount" blockLength="16">
        <field name="cargo" id="28" type="Cargo"/>
        <field name="price" id="17" type="Price" offset="4"/>
        <data name="mark" id="58" type="utf8Text"/>
      </group>
      <data name="plan" id="59" type="blob"/>
    </group>
    <group name="stops" id="60" sinceVersion="1">
      <field name="place" id="61" type="Place"/>
    </group>
    <group name="tolls" id="62" sinceVersion="2">
      <field name="toll" id="63" type="Decimal"/>
    </group>
  </sbe:message>

  <sbe:message name="Heartbeat" id="5"/>

  <sbe:message name="Notice" id="6" sinceVersion="2">
    <field name="level" id="70" type="uint8"/>
  </sbe:message>
</sbe:messageSchema>
