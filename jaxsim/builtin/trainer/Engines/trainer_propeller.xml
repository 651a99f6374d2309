<?xml version="1.0"?>
<propeller name="trainer propeller" version="1.1">
  <ixx unit="SLUG*FT2"> 1.5 </ixx>
  <diameter unit="IN"> 72 </diameter>
  <numblades> 2 </numblades>
  <minpitch> 21 </minpitch>
  <maxpitch> 21 </maxpitch>
  <table name="C_THRUST" type="internal">
    <tableData>
      0.0   0.095
      0.3   0.090
      0.6   0.068
      0.8   0.044
      1.0   0.015
      1.4  -0.045
    </tableData>
  </table>
  <table name="C_POWER" type="internal">
    <tableData>
      0.0   0.062
      0.3   0.060
      0.6   0.053
      0.8   0.043
      1.0   0.023
      1.4  -0.030
    </tableData>
  </table>
</propeller>
