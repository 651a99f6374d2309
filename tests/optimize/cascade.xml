<?xml version="1.0"?>
<!-- A template: the fields in braces are filled in for each aircraft. -->
<autopilot name="cascade">
  <property value="0">ap/on</property>
  <property value="0">ap/h-cmd-ft</property>
  <property value="0">ap/psi-cmd-deg</property>
  <property value="0">ap/vc-cmd-kts</property>
  <channel name="Values at engagement">
    <switch name="ap/theta-0"><default value="ap/theta-0"/><test value="attitude/theta-rad">ap/on eq 0</test></switch>
    <switch name="ap/throttle-0"><default value="ap/throttle-0"/><test value="fcs/throttle-cmd-norm">ap/on eq 0</test></switch>
  </channel>
  <channel name="Height" execute="ap/on">
    <summer name="ap/h-error"><input>ap/h-cmd-ft</input><input>-position/h-sl-ft</input></summer>
    <pid name="ap/h-pid"><input>ap/h-error</input><kp>{h_kp:.2g}</kp><ki>{h_ki:.2g}</ki>
      <clipto><min>-0.12</min><max>0.12</max></clipto></pid>
    <summer name="ap/theta-error"><input>ap/h-pid</input><input>ap/theta-0</input><input>-attitude/theta-rad</input></summer>
    <pid name="ap/theta-pid"><input>ap/theta-error</input><kp>-2</kp><ki>-0.3</ki></pid>
    <pure_gain name="ap/q-damper"><input>velocities/q-rad_sec</input><gain>0.5</gain></pure_gain>
    <summer name="ap/elevator-sum"><input>ap/theta-pid</input><input>ap/q-damper</input></summer>
  </channel>
  <channel name="Heading" execute="ap/on">
    <summer name="ap/psi-error"><input>ap/psi-cmd-deg</input><input>-attitude/psi-deg</input>
      <clipto type="cyclic"><min>-180</min><max>180</max></clipto></summer>
    <pure_gain name="ap/phi-cmd"><input>ap/psi-error</input><gain>{psi_gain:.2g}</gain>
      <clipto><min>-0.45</min><max>0.45</max></clipto></pure_gain>
    <summer name="ap/phi-error"><input>ap/phi-cmd</input><input>-attitude/phi-rad</input></summer>
    <pid name="ap/phi-pid"><input>ap/phi-error</input><kp>1</kp><ki>0.1</ki></pid>
    <pure_gain name="ap/p-damper"><input>velocities/p-rad_sec</input><gain>-0.2</gain></pure_gain>
    <summer name="ap/aileron-sum"><input>ap/phi-pid</input><input>ap/p-damper</input></summer>
  </channel>
  <channel name="Speed" execute="ap/on">
    <summer name="ap/v-error"><input>ap/vc-cmd-kts</input><input>-velocities/vc-kts</input></summer>
    <pid name="ap/v-pid"><input>ap/v-error</input><kp>0.03</kp><ki>0.003</ki></pid>
    <summer name="ap/throttle"><input>ap/v-pid</input><input>ap/throttle-0</input>
      <clipto><min>0</min><max>1</max></clipto>{throttles}</summer>
  </channel>
  <channel name="Servos">
    <actuator name="ap/elevator"><input>ap/elevator-sum</input><lag>15</lag><rate_limit>2</rate_limit>
      <clipto><min>-1</min><max>1</max></clipto><output>fcs/elevator-cmd-norm</output></actuator>
    <actuator name="ap/aileron"><input>ap/aileron-sum</input><lag>15</lag><rate_limit>2</rate_limit>
      <clipto><min>-1</min><max>1</max></clipto><output>fcs/roll-trim-cmd-norm</output></actuator>
  </channel>
</autopilot>
