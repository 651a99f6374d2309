<?xml version="1.0"?>
<piston_engine name="trainer engine">
  <displacement unit="IN3"> 310 </displacement>
  <maxhp> 150 </maxhp>
  <idlerpm> 600 </idlerpm>
  <maxrpm> 2700 </maxrpm>
  <minmp unit="INHG"> 8 </minmp>
  <maxmp unit="INHG"> 28.5 </maxmp>
  <man-press-lag> 0.5 </man-press-lag>
</piston_engine>
